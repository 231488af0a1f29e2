"""`quant-compile MODEL -o out.onnx` on whole models: bits, names, sizes, runtimes and refusals."""

import os
import warnings

import numpy as np
import pytest
from exported_onnx import FLOAT_LAYERS, ExportedOnnx
from quantized_graphs import QuantizedGraph, onnx, session

import quantdialect
from quantdialect import QuantError, QuantWarning

from float_models import decibels, mlp, mlp_inputs
from support import DATA, assert_same, compile_command, opt

quantization = pytest.importorskip("onnxruntime.quantization")


def random_inputs(graph, seed=0, sizes=(2, 8)):
    random, inputs = np.random.default_rng(seed), []
    for input in graph.input:
        type = input.type.tensor_type
        shape = [dim.dim_value or sizes[axis] for axis, dim in enumerate(type.shape.dim)]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(type.elem_type)
        if dtype.kind == "f":
            inputs.append(random.normal(0, 1, shape).astype(dtype))
        elif dtype.itemsize == 8:
            inputs.append(
                np.ones(shape, dtype) if "mask" in input.name else random.integers(0, 50, shape)
            )
        else:
            inputs.append(random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype))
    return inputs


def ports(graph):
    described = [(port.name, port.type.tensor_type) for port in (*graph.input, *graph.output)]
    return [(name, t.elem_type, [dim.dim_value for dim in t.shape.dim]) for name, t in described]


def own_quantizers_size(path, samples, folder):
    """The size of the file that ONNX Runtime's quantizer makes, with a scale for each channel."""
    names = [input.name for input in onnx.load(path).graph.input]
    feeds = iter([dict(zip(names, sample, strict=True)) for sample in samples])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(feeds, None)

    quantization.quantize_static(path, folder / "theirs.onnx", Reader(), per_channel=True)
    return os.path.getsize(folder / "theirs.onnx")


def residual_network(folder):
    g, random = QuantizedGraph(), np.random.default_rng(0)

    def floats(*shape):
        return random.normal(0, 0.15, shape).astype(np.float32)

    def conv(x, channels):
        return g.node("Conv", x, floats(16, channels, 3, 3), floats(16), pads=[1] * 4)

    x = g.node("Relu", conv(g.input(floats(1, 3, 12, 12), ["batch", 3, 12, 12]), 3))
    x = g.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = g.node("Relu", g.node("Add", conv(g.node("Relu", conv(x, 16)), 16), x))
    x = g.node("Flatten", g.node("GlobalAveragePool", x))
    g.output("Gemm", x, floats(10, 16), floats(10), transB=1)
    for number, node in enumerate(g.nodes):
        node.name = f"/net/{number}/{node.op_type}"
    onnx.save(onnx.shape_inference.infer_shapes(g.model()), path := folder / "float.onnx")
    return path


@pytest.mark.parametrize("runtime", ["onnxruntime", None])
def test_a_calibrated_network_stays_integer_and_keeps_its_names(runtime, tmp_path):
    original = onnx.load(path := residual_network(tmp_path)).graph
    samples = [random_inputs(original, seed) for seed in range(4)]
    module = quantdialect.calibrate(path, samples, runtime=runtime).module
    (stored := tmp_path / "net.mlir").write_text(quantdialect.print_module(module, debuginfo=True))
    exported = ExportedOnnx(stored, tmp_path)
    exported.check_bits(random_inputs(original, 9, sizes=[3]))
    expected = {"QLinearConv": 3, "QLinearAdd": 1, "QLinearGlobalAveragePool": 1, "QGemm": 1}
    assert expected.items() <= exported.kernels.items()
    assert (exported.kernels["QuantizeLinear"], exported.kernels["DequantizeLinear"]) == (1, 1)
    assert ports(exported.graph) == ports(original)
    layers = {(n.name, n.op_type) for n in original.node if n.op_type not in ("Relu", "Flatten")}
    assert layers <= {(node.name, node.op_type) for node in exported.graph.node}
    assert os.path.getsize(exported.path) <= 1.1 * own_quantizers_size(path, samples, tmp_path)


def test_a_calibrated_transformer_has_float_layers_and_its_embeddings_as_codes(tmp_path):
    original = onnx.load(path := DATA / "pytorch/bert_script.onnx").graph
    samples = [random_inputs(original, seed) for seed in range(3)]
    module = quantdialect.calibrate(path, samples, runtime="onnxruntime").module
    exported = ExportedOnnx(module, tmp_path)
    inputs = random_inputs(original, 9)
    (live,), (ours,) = exported.run(inputs), exported.ours(inputs)
    # The last bits of a float sum may move a code.
    assert decibels(ours, live + 1e-9) > 40
    (exact,) = session(path).run(None, dict(zip(["ids", "mask"], inputs, strict=True)))
    assert decibels(exact, live) > 25
    assert not exported.kernels.keys() & FLOAT_LAYERS
    kinds = [node.op_type for node in exported.graph.node]
    assert (kinds.count("LayerNormalization"), kinds.count("Softmax")) == (3, 1)
    (table,) = (each for each in exported.graph.initializer if each.dims == [50, 16])
    assert table.data_type == onnx.TensorProto.INT8
    assert os.path.getsize(exported.path) <= 1.1 * own_quantizers_size(path, samples, tmp_path)


FLOAT_MODELS = [
    pytest.param(
        f"{name}_{way}", marks=[] if name + way == "convnextscript" else [pytest.mark.long]
    )
    for name in ("bert", "convnext", "gpt2", "llama", "unet", "vit")
    for way in ("script", "dynamo")
]


@pytest.mark.parametrize("name", FLOAT_MODELS)
def test_float_layers_give_the_values_of_the_original(name, tmp_path):
    original = onnx.load(path := DATA / f"pytorch/{name}.onnx").graph
    inputs = random_inputs(original, sizes=(2, 8, 16, 16))
    feeds = {port.name: x for port, x in zip(original.input, inputs, strict=True)}
    exported = ExportedOnnx(path, tmp_path, shapes={name: x.shape for name, x in feeds.items()})
    for actual, expected in zip(exported.run(inputs), session(path).run(None, feeds), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["cnn_int8", "mlp_uint8"])
@pytest.mark.parametrize("integer_io", [False, True])
def test_a_quantized_model_keeps_its_bits(name, integer_io, tmp_path):
    path = DATA / f"onnx/onnx_{name}.onnx"
    exported = ExportedOnnx(path, tmp_path, integer_io=integer_io)
    inputs = random_inputs(exported.graph)
    assert (inputs[0].dtype.kind != "f") == integer_io
    if integer_io:
        read = quantdialect.load(path)
        quantdialect.passes.IntegerIoPass().apply(quantdialect.make_context(), read)
        expected = quantdialect.Program(read, engine="numpy", runtime="onnxruntime").run(inputs)
    else:
        assert ports(exported.graph) == ports(onnx.load(path).graph)
        expected = session(path, is_optimized=True).run(
            None, {exported.graph.input[0].name: inputs[0]}
        )
    assert_same(exported.run(inputs)[0], expected[0])
    assert not exported.kernels.keys() & FLOAT_LAYERS
    assert os.path.getsize(exported.path) <= os.path.getsize(path)


@pytest.mark.parametrize("name", ["mlp_int4_block", "uint4_block_ragged"])
def test_weights_in_blocks_stay_packed(name, tmp_path):
    exported = ExportedOnnx(path := DATA / f"onnx/onnx_{name}.onnx", tmp_path)
    inputs = random_inputs(exported.graph)
    (expected,) = session(path, is_optimized=True).run(None, {"x": inputs[0]})
    np.testing.assert_allclose(exported.run(inputs)[0], expected, atol=1e-5)
    assert {node.op_type for node in exported.graph.node} <= {"MatMulNBits", "Relu"}
    assert os.path.getsize(exported.path) <= 1.1 * os.path.getsize(path)


@pytest.mark.parametrize("has_samples", [False, True])
def test_weights_of_4_bits(has_samples, tmp_path):
    samples = [[x] for x in mlp_inputs(4)] if has_samples else None
    settings = {"weight_bits": 4, "runtime": "onnxruntime"}
    module = quantdialect.calibrate(quantdialect.parse(mlp()), samples, **settings).module
    exported, inputs = ExportedOnnx(module, tmp_path), [mlp_inputs(1, 5)[0]]
    np.testing.assert_allclose(exported.run(inputs)[0], exported.ours(inputs)[0], atol=1e-5)
    assert not exported.kernels.keys() & FLOAT_LAYERS
    assert max(len(each.raw_data) for each in exported.graph.initializer) == 64 * 16 // 2


def test_dynamic_quantization(tmp_path):
    quantization.quantize_dynamic(
        residual_network(tmp_path),
        path := tmp_path / "dynamic.onnx",
        weight_type=quantization.QuantType.QUInt8,
    )
    exported = ExportedOnnx(path, tmp_path)
    inputs = random_inputs(exported.graph)
    np.testing.assert_allclose(
        exported.run(inputs)[0], session(path).run(None, {"x0": inputs[0]})[0], atol=1e-5
    )
    assert exported.kernels["ConvInteger"] >= 3


def test_layers_that_were_left_in_floats_are_not_merged_with_their_casts(tmp_path):
    """The casts around the Add have two types, so the session of the source adds floats."""
    g, x = QuantizedGraph(), np.linspace(-12, 12, 4096, dtype=np.float32)

    def pair(x, scale, zero):
        grid = np.float32(scale), zero
        return g.node("DequantizeLinear", g.node("QuantizeLinear", x, *grid), *grid)

    a, b = pair(g.input(x), 0.1, np.int8(3)), pair(g.input(x[::-1] * 0.7), 0.3, np.uint8(99))
    g.outputs += [pair(g.node("Add", a, b), 0.2, np.uint8(101)), pair(a, 0.35, np.uint8(7))]
    exported = ExportedOnnx(path := g.save(tmp_path), tmp_path)
    expected = session(path, is_optimized=True).run(None, g.feeds)
    for actual, wanted in zip(exported.run([*g.feeds.values()]), expected, strict=True):
        assert_same(actual, wanted)
    assert "QLinearAdd" not in exported.kernels


@pytest.mark.parametrize("name", ["mlp_int8", "mlp_16x8", "mobile_floatio", "unet_int8"])
@pytest.mark.long(name="mobile_floatio")
def test_another_formats_runtime_needs_approximate(name, tmp_path):
    path = DATA / f"tflite/{name}.tflite"
    outcome = compile_command(path, "-o", tmp_path / "net.onnx")
    assert (outcome.code, os.listdir(tmp_path)) == (1, [])
    assert "has the bits of tflite-micro" in outcome.err
    assert "--approximate" in outcome.err
    with pytest.warns(QuantWarning, match="approximated"):
        exported = ExportedOnnx(path, tmp_path, approximate=True)
    inputs = random_inputs(exported.graph)
    (live,), (exact,) = exported.run(inputs), quantdialect.Program(path, engine="numpy").run(inputs)
    assert (live.dtype, live.shape) == (exact.dtype, exact.shape)
    step = 1 / 256 if live.dtype.kind == "f" else 1
    assert np.abs(live.astype(float) - exact).max() <= 3 * step


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_module_that_is_bound_to_another_runtime(is_stored, tmp_path):
    samples, stored = [[x] for x in mlp_inputs(4)], "tflite-micro" if is_stored else None
    module = quantdialect.calibrate(quantdialect.parse(mlp()), samples, runtime=stored).module
    asked = {} if is_stored else {"runtime": "litert"}
    with pytest.raises(QuantError, match=f"has the bits of {stored or 'litert'}"):
        quantdialect.compile_model(module, tmp_path / "net.onnx", **asked)
    with pytest.warns(QuantWarning, match="approximated"):
        exported = ExportedOnnx(module, tmp_path, approximate=True, **asked)
    ours = quantdialect.Program(module, engine="numpy", runtime="onnxruntime")
    assert_same(exported.run(samples[0])[0], ours(*samples[0]))


def test_ops_that_name_no_runtime_take_the_formats(tmp_path):
    samples = [[x] for x in mlp_inputs(4)]
    module = quantdialect.calibrate(quantdialect.parse(mlp()), samples).module
    formed = quantdialect.parse(opt(quantdialect.print_module(module), "--form-qnn-ops"))
    with pytest.warns(QuantWarning, match="get the arithmetic of onnxruntime"):
        exported = ExportedOnnx(formed, tmp_path)
    assert_same(exported.run(samples[0])[0], exported.ours(samples[0], module)[0])


Q, Y = "tensor<2x6x!quant.uniform<i8:f32, 0.05:-90>>", "tensor<2x6x!quant.uniform<i8:f32, 0.04:3>>"
FUNCTIONS = ("abs", "elu", "exp", "gelu", "gelu_tanh", "log", "rsqrt", "sqrt", "tanh", "hard_swish")
WITHOUT_KERNELS = [
    *(f"qnn.{name} %a, %b : ({Q}, {Q})" for name in ("sub", "div", "prelu", "squared_difference")),
    *(f'qnn.activation %a {{function = "{name}"}} : ({Q})' for name in FUNCTIONS),
    *(f"qnn.{name} %a {{axis = 1}} : ({Q})" for name in ("log_softmax", "l2_normalize")),
    f"qnn.requantize %a : ({Q})",
    f"qnn.weighted_sum %a, %b {{weights = [dense<0.3> : tensor<f64>, dense<[[1.0], [-0.5]]> : "
    f"tensor<2x1xf64>], offset = dense<0.1> : tensor<f64>}} : ({Q}, {Q})",
]


def test_ops_without_a_kernel_are_approximated_in_floats(tmp_path):
    names = ", ".join(f"%y{number}" for number in range(len(WITHOUT_KERNELS)))
    types = ", ".join([Y] * len(WITHOUT_KERNELS))
    body = "\n".join(f"%y{number} = {op} -> {Y}" for number, op in enumerate(WITHOUT_KERNELS))
    module = quantdialect.parse(
        f"func.func @main(%a: {Q}, %b: {Q}) -> ({types}) {{\n{body}\nreturn {names} : {types}\n}}"
    )
    with pytest.raises(QuantError, match=r"'qnn\.sub' cannot have the bits .* subtracts in floats"):
        quantdialect.compile_model(module, tmp_path / "net.onnx")
    with warnings.catch_warnings(action="ignore", category=QuantWarning):
        exported = ExportedOnnx(module, tmp_path, approximate=True)
    inputs = random_inputs(exported.graph)
    ours = quantdialect.Program(module, engine="numpy").run(inputs)
    for op, live, own in zip(WITHOUT_KERNELS, exported.run(inputs), ours, strict=True):
        assert np.abs(live.astype(int) - own).max() <= 1, op


T = "tensor<4xi32>"
REFUSED = {
    "the format has no 'math.ctlz'": f'%y = math.ctlz %x : {T} loc("odd layer")',
    "it calls @outside": f'%y = func.call @outside(%x) : ({T}) -> {T} loc("odd layer")',
    "the format has no 'scf.for'": f"""
        %n = arith.constant 2 : index
        %y = scf.for %i = %n to %n step %n iter_args(%s = %x) -> {T} {{
          scf.yield %s : {T}
        }} loc("odd layer")""",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_the_layer_and_changes_no_file(cause, tmp_path):
    text = f"""func.func private @outside({T}) -> {T}
    func.func @main(%x: {T}) -> {T} {{\n{REFUSED[cause]}\nreturn %y : {T}\n}}"""
    (old := tmp_path / "old.onnx").write_bytes(b"kept")
    for name in ("new.onnx", "old.onnx"):
        outcome = compile_command("-", "-o", tmp_path / name, stdin=text)
        assert outcome.code == 1
        assert f"(odd layer) cannot be written as ONNX: {cause}" in outcome.err
    assert (os.listdir(tmp_path), old.read_bytes()) == (["old.onnx"], b"kept")


def test_state_is_refused(tmp_path):
    text = f"""func.func @main(%s: {T} {{state.name = "count", state.initial = dense<0> : {T}}})
        -> ({T}, {T} {{state.name = "count"}}) {{ return %s, %s : {T}, {T} }}"""
    outcome = compile_command("-", "-o", tmp_path / "net.onnx", stdin=text)
    assert "it keeps the state 'count' between calls" in outcome.err


def test_results_that_are_inputs_constants_or_repeated(tmp_path):
    module = quantdialect.parse(f"""func.func @main(%t0: {T}) -> ({T}, {T}, {T}, {T}) {{
        %c = arith.constant dense<[1, -2, 3, 4]> : {T}
        %y = arith.floordivsi %t0, %c : {T}
        return %t0, %c, %y, %y : {T}, {T}, {T}, {T} }}""")
    x, c = np.array([7, 7, -7, 8], np.int32), np.array([1, -2, 3, 4])
    assert_same(ExportedOnnx(module, tmp_path).run([x]), [x, c, x // c, x // c])


@pytest.mark.parametrize("kind", ["Div", "Mod"])
def test_64_bit_integers_are_divided(kind, tmp_path):
    g = QuantizedGraph()
    a, b = np.int64([5, -7, 9, 2**62 + 1, -(2**62), 4]), np.int64([3, 2, -4, -1, 2**62, 1])
    g.output(kind, g.input(a), g.input(b))
    exported = ExportedOnnx(path := g.save(tmp_path), tmp_path)
    assert_same(exported.run([a, b])[0], session(path).run(None, g.feeds)[0])


def test_a_shift_by_an_amount_that_constants_make(tmp_path):
    module = quantdialect.parse(f"""#each = affine_map<(i) -> (i)>
    func.func @main(%x: {T}) -> {T} {{
      %y = linalg.generic {{indexing_maps = [#each, #each], iterator_types = ["parallel"]}}
          ins(%x : {T}) outs(%x : {T}) {{
        ^bb0(%a: i32, %out: i32):
          %one = arith.constant 1 : i32
          %most = arith.constant -1 : i32
          %is_less = arith.cmpi ult, %one, %most : i32
          %two = arith.addi %one, %one : i32
          %bits = arith.select %is_less, %two, %one : i32
          %b = arith.shrsi %a, %bits : i32
          linalg.yield %b : i32
      }} -> {T}
      return %y : {T} }}""")
    x = np.int32([7, -7, 2**31 - 1, -(2**31)])
    assert_same(ExportedOnnx(module, tmp_path).run([x])[0], x >> 2)


def test_shifts_by_all_bits_but_one(tmp_path):
    module = quantdialect.parse(f"""func.func @main(%x: {T}) -> ({T}, {T}, {T}) {{
        %n = arith.constant dense<[31, 31, 0, 31]> : {T}
        %a = arith.shli %x, %n : {T}
        %b = arith.shrsi %x, %n : {T}
        %c = arith.shrui %x, %n : {T}
        return %a, %b, %c : {T}, {T}, {T} }}""")
    x, n = np.int32([7, -6, -5, -(2**31)]), np.int32([31, 31, 0, 31])
    logical = (x.view(np.uint32) >> n).astype(np.int32)
    assert_same(ExportedOnnx(module, tmp_path).run([x]), [x << n, x >> n, logical])


def test_a_result_of_an_unsigned_type_stays_unsigned(tmp_path):
    type, x = "tensor<2xui8>", np.uint8([1, 200])
    module = quantdialect.parse(f"func.func @main(%x: {type}) -> {type} {{ return %x : {type} }}")
    np.testing.assert_array_equal(ExportedOnnx(module, tmp_path).run([x])[0], x, strict=True)


def test_a_function_without_results_is_refused(tmp_path):
    text = f"func.func @main(%x: {T}) {{ return }}"
    assert "it has no results" in compile_command("-", "-o", tmp_path / "a.onnx", stdin=text).err


def test_a_table_between_convolutions_needs_no_transposition(tmp_path):
    g, random = QuantizedGraph(), np.random.default_rng(0)
    x, v, w = (
        random.normal(size=shape).astype(np.float32)
        for shape in ([2, 4, 5, 3], [6, 4, 1, 1], [3, 6, 1, 1])
    )
    y = g.node("HardSwish", g.node("Conv", g.input(x, ["batch", 4, 5, 3]), v))
    g.output("Conv", y, w)
    settings = {"runtime": "onnxruntime", "min_snr": -20}
    module = quantdialect.calibrate(g.save(tmp_path), [[x]], **settings).module
    exported = ExportedOnnx(module, tmp_path)
    exported.check_bits([x[:1]])
    expected = {"QLinearConv": 2, "GatherElements": 1, "Transpose": 2}
    assert expected.items() <= exported.kernels.items()


def test_too_many_constants_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("quantdialect.exporters.onnx.nodes._LARGEST_FILE", 1000)
    with pytest.raises(QuantError, match="more than the 2 GiB"):
        quantdialect.compile_model(quantdialect.parse(mlp()), tmp_path / "net.onnx")
    assert not os.listdir(tmp_path)


def test_the_model_is_not_overwritten(tmp_path):
    before = (path := residual_network(tmp_path)).read_bytes()
    assert compile_command(path, "-o", path).code == 1
    assert path.read_bytes() == before


def test_16_bit_codes_are_convolved_exactly(tmp_path):
    x, w = (
        f"tensor<{n}x!quant.uniform<i{bits}:f32, 1.0>>" for n, bits in [("1x5x1", 16), ("1x2x1", 8)]
    )
    y = "tensor<1x5x1x!qnn.accumulator<i32, 1.0>>"
    module = quantdialect.parse(f"""func.func @main(%x: {x}, %w: {w}) -> {y} {{
        %y = qnn.conv %x, %w {{layout = "NWC", filter_layout = "OWI", padding = array<i64: 1, 0>}}
          : ({x}, {w}) -> {y}
        return %y : {y} }}""")
    codes, taps = np.array([-32768, 32767, -1, 256, -257], np.int16), np.array([-128, 77], np.int8)
    (sums,) = ExportedOnnx(module, tmp_path).run([codes.reshape(1, 5, 1), taps.reshape(1, 2, 1)])
    assert_same(sums.ravel(), np.correlate([0, *codes.tolist()], taps.tolist()))


@pytest.mark.long
def test_minilm(tmp_path):
    path = pytest.importorskip("huggingface_hub").hf_hub_download(
        "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"
    )
    ids = np.random.default_rng(0).integers(2000, 9000, (3, 1, 16))
    ids[..., 0], ids[..., -1] = 101, 102
    unseen, *samples = ([each, np.ones_like(each), np.zeros_like(each)] for each in ids)
    # With no figure to reach, every activation keeps its 8 bits.
    module = quantdialect.calibrate(path, samples, runtime="onnxruntime", min_snr=-20).module
    exported = ExportedOnnx(module, tmp_path)
    assert os.path.getsize(exported.path) < 23.5e6
    assert not exported.kernels.keys() & FLOAT_LAYERS
    assert decibels(exported.ours(unseen)[0], exported.run(unseen)[0] + 1e-9) > 10
