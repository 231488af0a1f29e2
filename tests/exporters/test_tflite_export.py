"""Float models in PyTorch's layout, calibrated and then run by TFLite's interpreters."""

import math

import numpy as np
import pytest
import tflite_cases
from exported_tflite import LITERT, MICRO, RUNTIMES, XNNPACK, ExportedTflite, read_graph
from quantized_graphs import QuantizedGraph, session
from tflite_models import Model, Tensor, constant, litert, run_on

import quantdialect
from quantdialect import QuantError, QuantWarning

from effort import ROUNDS
from support import ROOT


class FloatModel(QuantizedGraph):
    def __init__(self, layers, *shape):
        super().__init__()
        self.random = np.random.default_rng(0)
        self.samples = [[x] for x in self.random.normal(size=(4, *shape)).astype(np.float32)]
        self.outputs.append(layers(self, self.input(self.samples[0][0])))
        for number, node in enumerate(self.nodes):
            node.name = f"/{number}/{node.op_type}"

    def weights(self, *shape):
        return np.float32(self.random.normal(size=shape) / np.sqrt(np.prod(shape[1:])))

    def conv(self, x, inputs, outputs, size=3, stride=1, group=1, axes=2):
        w, bias = self.weights(outputs, inputs // group, *[size] * axes), self.weights(outputs) / 4
        window = {"strides": [stride] * axes, "pads": [size // 2] * 2 * axes}
        return self.node("Conv", x, w, bias, group=group, **window)

    def linear(self, x, inputs, outputs):
        return self.node("Gemm", x, self.weights(outputs, inputs), self.weights(outputs), transB=1)

    def calibrated(self, folder, runtime, **options):
        return quantdialect.calibrate(
            self.save(folder), self.samples, runtime=runtime, **options
        ).module


def resnet(m, x):
    x = m.node("Relu", m.conv(x, 3, 8, 7, 2))
    x = m.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    y = m.conv(m.node("Relu", m.conv(x, 8, 16, 3, 2)), 16, 16)
    x = m.node("Relu", m.node("Add", y, m.conv(x, 8, 16, 1, 2)))
    return m.linear(m.node("Flatten", m.node("GlobalAveragePool", x)), 16, 10)


def mobilenet(m, x):
    x = m.node("HardSwish", m.conv(x, 3, 8, 3, 2))
    y = m.node("Clip", m.conv(x, 8, 8, 5, group=8), np.float32(0), np.float32(6))
    gate = m.node("Relu", m.conv(m.node("GlobalAveragePool", y), 8, 4, 1))
    gate = m.node("HardSigmoid", m.conv(gate, 4, 8, 1), alpha=1 / 6)
    x = m.node("Add", x, m.conv(m.node("Mul", y, gate), 8, 8, 1))
    x = m.node("AveragePool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    return m.node("Softmax", m.linear(m.node("Flatten", x), 8 * 4 * 4, 5))


def unet(m, x):
    skip = m.node("Relu", m.conv(x, 3, 4))
    x = m.node("MaxPool", m.conv(skip, 4, 8), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    window = {"strides": [2, 2], "pads": [1] * 4, "output_padding": [1, 1]}
    up = m.node("ConvTranspose", x, m.weights(8, 4, 3, 3), m.weights(4), **window)
    near = m.node("Resize", x, None, np.float32([1, 1, 2, 2]), mode="nearest")
    return m.node("Sigmoid", m.conv(m.node("Concat", skip, up, near, axis=1), 16, 2, 1))


def mlp(m, x):
    return m.linear(m.node("Tanh", m.linear(m.node("Relu", m.linear(x, 12, 16)), 16, 8)), 8, 3)


def audio(m, x):
    x = m.node("Relu", m.conv(x, 4, 8, 5, 2, axes=1))
    x = m.node("Add", x, m.conv(m.conv(x, 8, 8, group=8, axes=1), 8, 8, 1, axes=1))
    x = m.node("MaxPool", x, kernel_shape=[2], strides=[2])
    return m.linear(m.node("Flatten", x), 8 * 5, 3)


def encoder(m, x):
    norm = m.node("LayerNormalization", x, 1 + m.weights(8) / 4, m.weights(8))
    q, k, v = (m.node("MatMul", norm, m.weights(8, 8)) for _ in range(3))
    scores = m.node("MatMul", q, m.node("Transpose", k, perm=[0, 2, 1]))
    shares = m.node("Softmax", scores)
    x = m.node("Add", x, m.node("MatMul", shares, v))
    return m.node("LayerNormalization", x, 1 + m.weights(8) / 4, m.weights(8))


def attention(m, x):
    q, k, v = (m.node("MatMul", x, m.weights(8, 8)) for _ in range(3))
    scores = m.node("MatMul", q, m.node("Transpose", k, perm=[0, 2, 1]))
    return m.node("MatMul", m.node("Softmax", m.node("Div", scores, np.float32(8**0.5))), v)


IMAGE = 1, 3, 16, 16
# The layers, the input's shape, and how many of the input and the result are images.
MODELS = {
    "resnet": (resnet, IMAGE, 1),
    "mobilenet": (mobilenet, IMAGE, 1),
    "unet": (unet, IMAGE, 2),
    "mlp": (mlp, (2, 12), 0),
    "audio": (audio, (1, 4, 20), 1),
    "attention": (attention, (2, 24, 8), 0),
}
QUICK = {("resnet", MICRO, 8), ("audio", XNNPACK, 8), ("mlp", MICRO, 16), ("attention", MICRO, 8)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "runtime", "bits"),
    [
        pytest.param(*case, marks=() if case in QUICK else pytest.mark.long)
        for case in [
            (name, runtime, bits) for name in MODELS for runtime in RUNTIMES for bits in (8, 16)
        ]
    ],
)
def test_a_calibrated_model_keeps_our_bits(name, runtime, bits, tmp_path):
    layers, shape, images = MODELS[name]
    model = FloatModel(layers, *shape)
    module = model.calibrated(tmp_path, runtime, activation_bits=bits)
    exported = ExportedTflite(module, tmp_path, runtime)
    exported.check(model.samples[0])
    assert exported.kinds["TRANSPOSE"] == images
    # No runtime has a 16-bit hard swish, so calibration leaves that in floats.
    assert exported.kinds["DEQUANTIZE"] == 1 + ((name, bits) == ("mobilenet", 16))


@pytest.mark.long
def test_float_layers_stay_in_floats(tmp_path):
    model = FloatModel(encoder, 1, 5, 8)
    exported = ExportedTflite(model.calibrated(tmp_path, MICRO), tmp_path, MICRO)
    exported.check(model.samples[0], tolerance=1e-5)
    assert (exported.kinds["FULLY_CONNECTED"], exported.kinds["SQRT"]) == (3, 2)


@pytest.mark.parametrize("name", ["resnet", pytest.param("unet", marks=pytest.mark.long)])
def test_a_float_model_has_its_biases_and_activations_fused(name, tmp_path):
    model = FloatModel(MODELS[name][0], *IMAGE)
    exported = ExportedTflite(model.save(tmp_path), tmp_path, MICRO)
    expected = session(model.model().SerializeToString()).run(None, model.feeds)
    exported.check(model.samples[0], expected, tolerance=1e-4)
    assert not exported.kinds["RELU"]


def test_stored_mlir_keeps_its_names_and_gets_a_signature(tmp_path):
    model = FloatModel(mlp, 2, 12)
    stored = tmp_path / "stored.mlir"
    stored.write_text(quantdialect.print_module(model.calibrated(tmp_path, LITERT), debuginfo=True))
    quantdialect.compile_model(stored, path := tmp_path / "out.tflite")
    graph = read_graph(path.read_bytes())
    names = [operator.outputs[0].name for operator in graph.operators]
    assert names == ["", "/0/Gemm", "/2/Gemm", "/3/Tanh", "/4/Gemm", *model.outputs]
    kernels = {"experimental_op_resolver_type": litert.OpResolverType.BUILTIN_REF}
    run = litert.Interpreter(str(path), **kernels).get_signature_runner("serving_default")
    (x,) = model.samples[0]
    np.testing.assert_array_equal(run(x0=x)[model.outputs[0]], quantdialect.Program(stored)(x))


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("tests/data/tflite/*.tflite")), ids=lambda p: p.stem
)
def test_a_converters_file_keeps_its_ports_its_bits_and_its_size(path, tmp_path):
    data = path.read_bytes()
    exported, graph = ExportedTflite(path, tmp_path, LITERT), read_graph(data)

    def ports(graph):
        tensors = [(x.name, x.type, x.shape, *x.scales) for x in (*graph.inputs, *graph.outputs)]
        return tensors, [*graph.signature_inputs], [*graph.signature_outputs]

    assert ports(exported.graph) == ports(graph)
    assert len(exported.data) <= 1.1 * len(data)
    random = np.random.default_rng(0)
    inputs = [random.uniform(0, 100, x.shape).astype(x.type.lower()) for x in graph.inputs]
    expected = run_on(LITERT, data, inputs, len(graph.outputs))
    for got, wanted in zip(exported.run(inputs), expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_hybrid_layers_are_hybrid_again(seed, tmp_path):
    model = tflite_cases.Cases(seed, np.float32)
    for name in ("conv", "depthwise_conv", "transpose_conv", "fully_connected", "batch_matmul"):
        tflite_cases.FAMILIES[name](model, is_hybrid=True)
    exported = ExportedTflite(model.save(tmp_path / "source.tflite"), tmp_path, LITERT)
    exported.check(model.arguments, model.run_on(LITERT), tolerance=1e-4)
    assert not exported.kinds.keys() & {"CAST", "DEQUANTIZE", "REDUCE_MAX"}


def test_micro_gets_a_float_gelu_as_a_series(tmp_path):
    x = np.float32([*np.linspace(-9, 9, 4001), -1e30, 1e30])
    model = FloatModel(lambda m, x: m.node("Gelu", x), x.size)
    exported = ExportedTflite(model.save(tmp_path), tmp_path, MICRO)
    expected = [value * math.erfc(-value / math.sqrt(2)) / 2 for value in x.tolist()]
    np.testing.assert_allclose(exported.run([x])[0], expected, 0, 1e-6)


def test_a_hybrid_product_may_have_its_input_transposed(tmp_path):
    model, random = Model(), np.random.default_rng(0)
    x = model.input(random.random((2, 3, 4), np.float32))
    weights = constant(random.integers(-127, 128, (3, 5)), np.int8, 0.01)
    options = {"adjX": True, "asymmetricQuantizeInputs": True}
    model.op("BATCH_MATMUL", [x, weights], Tensor((2, 4, 5), np.float32), **options)
    exported = ExportedTflite(model.save(tmp_path / "source.tflite"), tmp_path, LITERT)
    exported.check(model.arguments, model.run_on(LITERT), tolerance=1e-5)


def test_micro_gets_only_the_moves_that_it_has(tmp_path):
    def exported(x):
        model = Model()
        model.op("TRANSPOSE", [model.input(x), constant([1, 0])], Tensor((3, 2), x.dtype.type))
        return ExportedTflite(model.save(tmp_path / "source.tflite"), tmp_path, MICRO)

    x = np.int32([[1, 0, 0], [1, 1, 0]])
    exported(x > 0).check([x > 0], [x.T > 0])
    with pytest.raises(QuantError, match="TFLite Micro has no int32 TRANSPOSE"):
        exported(x)


def test_micro_needs_no_kernels_for_arithmetic_on_constant_indices(tmp_path):
    def layers(m, x):
        return m.node("GatherND", x, np.int64([[1, -1], [-2, 0], [0, 1]]))

    model = FloatModel(layers, 2, 3)
    (x,) = model.samples[0]
    ExportedTflite(model.save(tmp_path), tmp_path, MICRO).check([x], [x[[1, -2, 0], [-1, 0, 1]]])


@pytest.mark.parametrize(
    ("runtime", "type"), [(MICRO, "INT8"), (LITERT, "INT4"), (XNNPACK, "INT4")]
)
def test_weights_in_blocks_stay_codes(runtime, type, tmp_path):
    model = FloatModel(lambda m, x: m.linear(x, 64, 8), 2, 64)
    module = quantdialect.calibrate(model.save(tmp_path), weight_bits=4, block_size=32).module
    exported = ExportedTflite(module, tmp_path, runtime)
    exported.check(model.samples[0], tolerance=1e-5)
    inputs = [x for operator in exported.graph.operators for x in operator.inputs if x]
    assert [x.type for x in inputs if x.data is not None and x.data.size == 512] == [type]


def test_a_16_bit_add_of_powers_of_two_rounds_its_finer_input_first(tmp_path):
    model, codes = Model(), np.arange(-40, 40, dtype=np.int16)
    inputs = [model.input(codes, 2**-12), model.input(codes, 2**-10)]
    model.op("ADD", inputs, Tensor(codes.shape, np.int16, 2**-10))
    exported = ExportedTflite(model.save(tmp_path / "source.tflite"), tmp_path, LITERT)
    exported.check(model.arguments, model.run_on(LITERT))


def test_a_window_that_moves_at_run_time(tmp_path):
    model = Model()
    x, start = model.input(np.int8(range(12)).reshape(3, 4), 0.5), model.input(np.int32([1, 2]))
    model.op("SLICE", [x, start, constant([2, 2])], Tensor((2, 2), np.int8, 0.5))
    exported = ExportedTflite(model.save(tmp_path / "source.tflite"), tmp_path, LITERT)
    exported.check(model.arguments, [np.int8([[6, 7], [10, 11]])])


Q = "!quant.uniform<i8:f32, 0.5>"
SUM = f"""
func.func @main(%x: tensor<4x{Q}>) -> (tensor<4x{Q}>, tensor<4x{Q}>, tensor<4x{Q}>) {{
  %y = qnn.add %x, %x RUNTIME : (tensor<4x{Q}>, tensor<4x{Q}>) -> tensor<4x{Q}> loc("twice")
  return %y, %x, %y : tensor<4x{Q}>, tensor<4x{Q}>, tensor<4x{Q}>
}}"""


def test_another_formats_runtime_is_refused_unless_approximate(tmp_path):
    source = tmp_path / "sum.mlir"
    source.write_text(SUM.replace("RUNTIME", '{runtime = "onnxruntime"}'))
    with pytest.raises(QuantError, match=r"twice.*has the bits of onnxruntime"):
        ExportedTflite(source, tmp_path, MICRO)
    with pytest.warns(QuantWarning, match="so it is approximated"):
        exported = ExportedTflite(source, tmp_path, MICRO, approximate=True)
    x, y = np.int8([1, -2, 100, 0]), np.int8([2, -4, 127, 0])
    exported.check([x], [y, x, y])
    assert len({*exported.graph.outputs, *exported.graph.inputs}) == 4


def _layer(type, op, result=None):
    return f"""func.func @main(%x: {type}) -> {result or type} {{
      %y = {op} loc("the layer")
      return %y : {result or type}
    }}"""


VOLUME, FLOATS = f"tensor<1x2x2x2x1x{Q}>", "tensor<4xf32>"
REFUSED = {
    "the layer.*format has no 'atan'": _layer(FLOATS, f"math.atan %x : {FLOATS}"),
    "the layer.*take no float64": _layer(
        FLOATS, f"arith.extf %x : {FLOATS} to tensor<4xf64>", "tensor<4xf64>"
    ),
    "the layer.*TFLite Micro has no int64 ADD": _layer(
        "tensor<4xi64>", "arith.addi %x, %x : tensor<4xi64>"
    ),
    "dynamic sizes; fix them with --shape x=1": _layer(
        "tensor<?xf32>", "math.exp %x : tensor<?xf32>"
    ),
    "the layer.*window has 3 axes": _layer(
        VOLUME,
        f'qnn.max_pool %x {{layout = "NDHWC", window = array<i64: 1, 1, 1>}}'
        f" : ({VOLUME}) -> {VOLUME}",
    ),
    "the layer.*calls @npu": f"func.func private @npu({FLOATS}) -> {FLOATS}\n"
    + _layer(FLOATS, f"func.call @npu(%x) : ({FLOATS}) -> {FLOATS}"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_written_is_named_and_leaves_no_file(message, tmp_path):
    (source := tmp_path / "source.mlir").write_text(REFUSED[message])
    with pytest.raises(QuantError, match=message):
        quantdialect.compile_model(source, tmp_path / "out.tflite")
    assert [*tmp_path.iterdir()] == [source]
