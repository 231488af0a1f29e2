"""After forming, a quantized CNN has only `qnn` ops, casts and plain data movement."""

from collections import Counter

import numpy as np
import pytest
from quantized_graphs import QuantizedGraph, onnx, random_codes, session

import quantdialect
from quantdialect.passes import FormQnnOpsPass

from support import DATA, assert_same

quantization = pytest.importorskip("onnxruntime.quantization")

PLAIN = ("qnn.", "quant.", "tensor.", "func.", "arith.constant", "linalg.transpose")


def formed(source, runtime=None, **options):
    module = source
    if not hasattr(source, "walk"):
        module = quantdialect.load(source, runtime=runtime, **options)
    FormQnnOpsPass(runtime=runtime, **options).apply(quantdialect.make_context(True), module)
    return module


def ops_of(module):
    return Counter(op.name for function in module.ops for op in function.body.ops)


def assert_whole(module, *expected):
    ops = ops_of(module)
    assert [name for name in ops if not name.startswith(PLAIN)] == []
    assert {f"qnn.{name}" for name in expected} <= set(ops)


@pytest.mark.filterwarnings("ignore::quantdialect.QuantWarning")
@pytest.mark.parametrize(
    ("name", "runtime", "expected"),
    [
        ("onnx/onnx_cnn_int8.onnx", "onnxruntime", "max_pool"),
        ("onnx/onnx_cnn_int16.onnx", None, "max_pool"),
        ("tensorflow_graphs/mobile.mlir", "litert", "max_pool"),
        ("tensorflow/tf_fq_qat_conv_unfolded.mlir", "tflite-micro", "conv"),
        ("format2/unet_int8.imported.mlir", None, "take"),
    ],
)
def test_a_stored_cnn(name, runtime, expected):
    assert_whole(formed(DATA / name), expected)
    if runtime:
        assert_whole(formed(DATA / name, runtime, approximate=True), expected)


@pytest.mark.parametrize("runtime", [None, "litert"])
def test_a_tflite_file_needs_no_forming(runtime):
    for name, expected in (("unet_int8", "take"), ("mobile_floatio", "max_pool")):
        assert_whole(quantdialect.load(DATA / f"tflite/{name}.tflite", runtime=runtime), expected)


@pytest.fixture(scope="module")
def float_cnn(tmp_path_factory):
    """The file and some inputs of a CNN with every kind of maximum, and a nearest resize."""
    random, g = np.random.default_rng(0), QuantizedGraph(opset=17)
    samples = random.standard_normal((3, 1, 3, 9, 9), np.float32)

    def conv(x, *shape, **attributes):
        return g.node("Conv", x, random.standard_normal(shape, np.float32) / 4, **attributes)

    x = g.node("Relu", conv(g.input(samples[0]), 4, 3, 3, 3, pads=[1] * 4))
    x = g.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 0, 0], ceil_mode=1)
    x = g.node("Resize", conv(x, 4, 4, 1, 1), None, np.float32([1, 1, 2, 2]), mode="nearest")
    x = g.node("MaxPool", conv(x, 4, 4, 1, 1), kernel_shape=[2, 2], dilations=[2, 2])
    g.output("Conv", x, random.standard_normal((2, 4, 3, 3), np.float32))
    model, path = g.model(), tmp_path_factory.mktemp("cnn") / "float.onnx"
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(model, path)
    return path, samples


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_a_cnn_that_onnx_runtime_quantized(float_cnn, tmp_path, form):
    source, samples = float_cnn

    class Samples(quantization.CalibrationDataReader):
        remaining = ({"x0": x} for x in samples)

        def get_next(self):
            return next(self.remaining, None)

    path, types = tmp_path / "quantized.onnx", quantization.QuantType
    format = quantization.QuantFormat[form]
    quantization.quantize_static(source, path, Samples(), format, activation_type=types.QUInt8)
    assert_whole(formed(path), "max_pool", "take")
    assert_whole(module := formed(path, "onnxruntime"), "max_pool", "take")
    (expected,) = session(path, is_optimized=True).run(None, {"x0": samples[0]})
    assert_same(quantdialect.Program(module)(samples[0]), expected)


@pytest.mark.parametrize("runtime", [None, "tflite-micro", "onnxruntime"])
def test_a_calibrated_cnn(float_cnn, runtime):
    source, samples = float_cnn
    module = quantdialect.calibrate(source, [[x] for x in samples], runtime=runtime).module
    assert_whole(formed(module, runtime), "max_pool", "take")


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_maxima_of_codes_keep_onnx_runtimes_values(tmp_path, dtype):
    random, g = np.random.default_rng(1), QuantizedGraph(opset=17)
    grid = np.float32(0.02), dtype(100)
    x = g.node("QuantizeLinear", g.input(random.standard_normal((2, 3, 7, 6), np.float32)), *grid)
    pooled = g.output("MaxPool", x, kernel_shape=[2, 3], strides=[2, 1], pads=[1, 2, 0, 1])
    g.output("Clip", pooled, dtype(90), dtype(120))
    g.output("ReduceMax", x, axes=[1, 3])
    g.output("Resize", x, None, np.float32([1, 1, 1.5, 0.7]), mode="nearest")
    g.output("Max", x, random_codes(random, dtype, 3, 1, 6))
    g.output("Min", g.input(random_codes(random, dtype, 6)), x)
    assert_whole(formed(g.save(tmp_path)), "max_pool", "reduce_max", "maximum", "minimum", "take")
    for name, actual, expected in g.compared(tmp_path, fuse=True):
        assert_same(actual, expected, name)


def test_dynamically_quantized_layers_are_qnn_products(tmp_path):
    random, g = np.random.default_rng(2), QuantizedGraph()
    real = g.input(random.standard_normal((1, 2, 6, 5), np.float32))
    x, _, zero = g.node("DynamicQuantizeLinear", real, results=3)
    filter = random_codes(random, np.uint8, 3, 2, 3, 3)
    for zero_point in (zero, np.uint8(7)):
        g.output("ConvInteger", x, filter, zero_point, np.uint8(9), pads=[1] * 4, strides=[2, 2])
        g.output("MatMulInteger", x, random_codes(random, np.int8, 5, 4), zero_point)
    g.output("MatMulInteger", x, g.input(random_codes(random, np.uint8, 5, 4)), zero, np.uint8(3))
    ops = ops_of(quantdialect.load(g.save(tmp_path)))
    assert (ops["qnn.conv"], ops["qnn.matmul"]) == (2, 3)
    for name, actual, expected in g.compared(tmp_path):
        assert_same(actual, expected, name)


@pytest.mark.parametrize("is_constant", [False, True])
def test_integer_sums_wrap_at_32_bits(tmp_path, is_constant):
    g, length = QuantizedGraph(), 40_000
    a, b = np.zeros((1, length), np.uint8), np.full((length, 1), 255, np.uint8)
    g.output("MatMulInteger", g.input(a), b if is_constant else g.input(b), np.uint8(255))
    assert g.run(tmp_path)[0].item() == 2**32 - 255 * 255 * length
