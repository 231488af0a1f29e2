"""A named runtime gives its own bits or an error, by whichever way it is named."""

import warnings

import numpy as np
import pytest
from tflite_models import Model, Tensor, constant

import quantdialect
from quantdialect import QuantError, QuantWarning

from support import (
    DATA,
    assert_same,
    compile_command,
    onnx_model,
    opt_command,
    run_command,
    tensor,
    uniform,
)

onnx = pytest.importorskip("onnx")

RUNTIMES = ("tflite-micro", "litert")
CODES = np.arange(-128, 128).astype(np.int8)
PIXELS = (np.arange(256, dtype=np.float32) - 127.5) / np.float32(127.5)


def saved(folder, nodes, x, **constants):
    onnx.save(onnx_model(nodes, {"x": x}, ["y"], constants), path := folder / "m.onnx")
    return path


def between_casts(folder, nodes, x, before=(0.05, 3), after=(0.1, -2), **constants):
    """`nodes` make `layer` from the dequantized `a`."""
    grids = {"s": np.float32(before[0]), "z": x.dtype.type(before[1])}
    grids |= {"t": np.float32(after[0]), "u": x.dtype.type(after[1])}
    nodes = [("DequantizeLinear", "x s z", "a", {}), *nodes]
    if nodes[-1][2] != "y":
        nodes.append(("QuantizeLinear", "layer t u", "y", {}))
    return saved(folder, nodes, x, **grids, **constants)


def written(*arguments):
    outcome = opt_command(*arguments)
    assert outcome.code == 0, outcome.err
    return quantdialect.parse(outcome.out)


def with_stored_runtime(path):
    header = 'module attributes {numerics.runtime = "litert"} {'
    return opt_command(path).out.replace("module {", header)


def every_way(path, runtime):
    """The programs of a flag, a pass option and saved MLIR."""
    yield quantdialect.Program(path, runtime=runtime)
    yield quantdialect.Program(written(path, "--runtime", runtime))
    yield quantdialect.Program(written(path, f"--form-qnn-ops=runtime={runtime}"), fuse=True)
    yield quantdialect.Program(written(path, "--runtime", runtime, "--quant-to-arith"))


def quantized_by(runtime, x, scale, zero_point, dtype=np.int8):
    model = Model()
    model.op("QUANTIZE", [model.input(x)], Tensor(x.shape, dtype, scale, zero_point))
    return model.run_on(runtime)[0]


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_runtime_rounds_the_input(runtime, dtype, tmp_path):
    scale, zero_point = np.float32(2 / 255), dtype(-1 if dtype is np.int8 else 0)
    path = saved(tmp_path, [("QuantizeLinear", "x s z", "y", {})], PIXELS, s=scale, z=zero_point)
    expected = quantized_by(runtime, PIXELS, scale, zero_point, dtype)
    assert (quantdialect.Program(path)(PIXELS) != expected).any()
    for program in every_way(path, runtime):
        assert_same(program(PIXELS), expected)


@pytest.mark.parametrize(
    "attributes",
    ['{rounding = "nearest_up"}', '{kernel = "stablehlo"}', "{add_before_rounding = true}"],
)
def test_the_runtime_rounds_other_producers_inputs(attributes, engine):
    x, codes = np.arange(-32, 32, dtype=np.float32) / 4, tensor([64], uniform("i8", "f32", 0.5, 1))
    module = quantdialect.parse(f"""func.func @main(%x: tensor<64xf32>) -> {codes} {{
      %y = quant.qcast %x {attributes} : tensor<64xf32> to {codes}
      return %y : {codes}
    }}""")
    program = quantdialect.Program(module, runtime="litert", engine=engine)
    assert_same(program(x), quantized_by("litert", x, 0.5, 1))


@pytest.mark.parametrize(
    ("runtime", "kind", "options"),
    [(runtime, kind, {}) for runtime in RUNTIMES for kind in ("Abs", "Elu")]
    + [("litert", kind, {}) for kind in ("Exp", "Gelu", "Log", "Sqrt")]
    + [("litert", "Gelu", {"approximate": "tanh"})],
)
def test_a_function_has_the_bits_of_its_kernel(runtime, kind, options, tmp_path):
    rng, x = np.random.default_rng(0), CODES[1:]
    for ratio in (1.2, 10 / 7, 10 / 13, 14 / 9) * 3 * (kind == "Abs") + (2, 4, 10, 0.37):
        scale = np.float32(rng.uniform(0.01, 0.1))
        before = scale, -128 if kind in ("Log", "Sqrt") else 5
        after = np.float32(scale * ratio), -90
        model, flags = Model(), dict.fromkeys(options, True)
        model.op(kind.upper(), [model.input(x, *before)], Tensor(x.shape, np.int8, *after), **flags)
        path = between_casts(tmp_path, [(kind, "a", "layer", options)], x, before, after)
        assert_same(quantdialect.Program(path, runtime=runtime)(x), model.run_on(runtime)[0])


WEIGHTS = ("DequantizeLinear", "w s", "b", {})
CONSTANTS = {"w": CODES[::16].reshape(4, 4), "v": np.float32([0.3, 0.1, 2, 4])}
NO_KERNEL = {
    "float vector": ([("Mul", "a v", "layer", {})], np.int8),
    "sum of three": ([WEIGHTS, ("Sum", "a b a", "layer", {})], np.int8),
    "division": ([WEIGHTS, ("Div", "b a", "layer", {})], np.int8),
    "float result": ([WEIGHTS, ("MatMul", "a b", "layer", {}), ("Sin", "layer", "y", {})], np.int8),
    "wide function": ([("Neg", "a", "layer", {})], np.int16),
    "wide activation": ([("HardSwish", "a", "layer", {})], np.int16),
}


@pytest.mark.parametrize("case", NO_KERNEL)
def test_a_layer_with_no_kernel_is_refused_or_listed(case, tmp_path):
    nodes, dtype = NO_KERNEL[case]
    x = np.arange(4, 20, dtype=dtype).reshape(4, 4)
    path = between_casts(tmp_path, nodes, x, (0.05, 0), (0.1, 0), **CONSTANTS)
    refusal = r"\(layer\) cannot have the bits of litert: .*--approximate"
    with pytest.raises(QuantError, match=refusal):
        quantdialect.Program(path, runtime="litert")
    with pytest.warns(QuantWarning, match=r"\(layer\) only approximates litert"):
        result = quantdialect.Program(path, runtime="litert", approximate=True)(x)
    in_floats = quantdialect.Program(path)(x)
    np.testing.assert_allclose(result, in_floats, atol=1e-5 if case == "float result" else 1)


@pytest.mark.parametrize(
    "nodes",
    [
        [("MatMul", "a f", "layer", {})],
        [("LayerNormalization", "a v v", "layer", {})],
        [("Sin", "a", "layer", {})],
        [("Add", "a v", "y", {})],
    ],
    ids=["float weights", "normalization", "function", "float result"],
)
def test_what_the_file_computes_in_floats_is_not_refused(nodes, tmp_path):
    x, weights = CODES[::16].reshape(4, 4), np.float32(np.random.default_rng(0).random((4, 4)))
    path = between_casts(tmp_path, nodes, x, f=weights, **CONSTANTS)
    assert_same(quantdialect.Program(path, runtime="litert")(x), quantdialect.Program(path)(x))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_constant_on_another_grid_is_joined_as_codes(dtype, tmp_path):
    x, token = np.arange(4, dtype=dtype), np.array([0, 50, 101, -56]).astype(dtype)
    nodes = [("DequantizeLinear", "w r", "b", {}), ("Concat", "b a", "layer", {"axis": 0})]
    path = between_casts(tmp_path, nodes, x, (0.1, 3), (0.1, 3), w=token, r=np.float32(0.17))
    steps = np.rint(token * np.float32(0.17) / np.float32(0.1))
    expected = np.concatenate(
        [(steps + 3).clip(np.iinfo(dtype).min, np.iinfo(dtype).max), x]
    ).astype(dtype)
    assert_same(quantdialect.Program(path, runtime="litert")(x), expected)


def test_a_product_that_a_tflite_file_leaves_in_floats_is_not_refused(tmp_path):
    model = Model()
    sides = model.input(CODES.reshape(16, 16), 0.5, 1), constant(CODES[:16][None], np.int8, 0.25)
    a, b = (model.op("DEQUANTIZE", [side], Tensor(side.shape, np.float32)) for side in sides)
    model.op("FULLY_CONNECTED", [a, b, None], Tensor((16, 1), np.float32))
    for program in every_way(model.save(tmp_path / "m.tflite"), "litert"):
        assert_same(program(*model.arguments), model.run_on("litert")[0])


@pytest.fixture
def relu6(tmp_path):
    """The two runtimes read this file differently."""
    model = Model()
    model.op("RELU6", [model.input(CODES, 0.1, 0)], Tensor(CODES.shape, np.int8, 0.05, 0))
    return model, model.save(tmp_path / "m.tflite")


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_tflite_file_is_read_for_the_runtime_of_a_pass(runtime, relu6):
    model, path = relu6
    for program in every_way(path, runtime):
        assert_same(program(CODES), model.run_on(runtime)[0])


@pytest.mark.parametrize("flags", [[], ["--runtime=tflite-micro"], ["--quant-to-arith"]])
@pytest.mark.parametrize("runtime", ["litert", "onnxruntime"])
def test_another_runtimes_stored_arithmetic_is_refused(runtime, flags, relu6):
    with pytest.raises(QuantError, match="it holds the arithmetic of tflite-micro"):
        quantdialect.Program(written(relu6[1], *flags), runtime=runtime)


@pytest.mark.parametrize("flag", ["--form-qnn-ops", "--fuse-quant-ops"])
@pytest.mark.parametrize("runtime", ["litert", "onnxruntime"])
@pytest.mark.parametrize("node", [("Sigmoid", "a"), ("Add", "a b")], ids=["table", "sum"])
def test_our_own_stored_arithmetic_is_refused(node, runtime, flag, tmp_path):
    nodes = [WEIGHTS, (*node, "layer", {})]
    path = between_casts(tmp_path, nodes, CONSTANTS["w"], **CONSTANTS)
    with pytest.raises(QuantError, match="the model that it came from"):
        quantdialect.Program(written(path, flag), runtime=runtime)


def test_a_borrowed_kernel_is_refused_only_if_the_runtime_is_named(tmp_path):
    model = Model()
    model.op("RELU_N1_TO_1", [model.input(CODES, 0.1, 0)], Tensor(CODES.shape, np.int8, 0.03, 0))
    path = model.save(tmp_path / "m.tflite")
    with pytest.warns(QuantWarning, match="so LiteRT's is used"):
        assert_same(quantdialect.Program(path)(CODES), model.run_on("litert")[0])
    with pytest.raises(QuantError, match="TFLite Micro has no RELU_N1_TO_1"):
        quantdialect.Program(path, runtime="tflite-micro")


@pytest.mark.parametrize("flags", [[], ["--quant-to-arith"]], ids=["formed", "lowered"])
@pytest.mark.parametrize("case", ["float vector", "division"])
def test_an_approximation_is_stored_but_not_passed_off_as_exact(case, flags, tmp_path):
    x = np.arange(4, 20, dtype=np.int8).reshape(4, 4)
    path = between_casts(tmp_path, NO_KERNEL[case][0], x, **CONSTANTS)
    module = written(path, "--runtime=litert", "--approximate", *flags)
    with pytest.warns(QuantWarning, match="only approximates litert"):
        result = quantdialect.Program(module)(x)
    with warnings.catch_warnings(action="ignore"):
        assert_same(result, quantdialect.Program(path, runtime="litert", approximate=True)(x))
    with pytest.raises(QuantError, match="cannot have the bits of litert"):
        quantdialect.Program(module, runtime="litert")


@pytest.mark.parametrize("flags", [[], ["--quant-to-arith"], ["--lower-quant-ops"]])
def test_a_stored_runtime_needs_no_flag(flags, tmp_path):
    x = np.load(DATA / "onnx/onnx_mlp_int8.npz")["inputs"]
    source, path = DATA / "onnx/onnx_mlp_int8.onnx", tmp_path / "m.mlir"
    path.write_text(with_stored_runtime(source))
    named = quantdialect.Program(source, runtime="litert")
    module = written(path, *flags)
    assert "qnn" not in quantdialect.print_module(module)
    assert ("math.round " in quantdialect.print_module(module)) == bool(flags)
    stored = quantdialect.Program(module)
    assert_same([stored(sample) for sample in x], [named(sample) for sample in x])


def test_the_flag_approximates_a_stored_runtime(tmp_path):
    path = between_casts(tmp_path, NO_KERNEL["float vector"][0], CONSTANTS["w"], **CONSTANTS)
    text = with_stored_runtime(path)
    assert opt_command("--quant-to-arith", stdin=text).code == 1
    accepted = opt_command("--quant-to-arith", "--approximate", stdin=text)
    assert accepted.code == 0
    assert "only approximates litert" in accepted.err


def test_every_command_refuses_and_approximates(tmp_path):
    x = CONSTANTS["w"]
    path = between_casts(tmp_path, NO_KERNEL["float vector"][0], x, **CONSTANTS)
    np.save(tmp_path / "x.npy", x)
    for command, *arguments in [
        (opt_command, "--runtime=litert"),
        (opt_command, "--fuse-quant-ops=runtime=litert"),
        (run_command, "--runtime=litert", "--input", tmp_path / "x.npy"),
        (run_command, "--against=litert", "--input", tmp_path / "x.npy"),
        (compile_command, "--runtime=litert", "-o", tmp_path / "net.c"),
    ]:
        refused = command(path, *arguments)
        assert refused.code == 1
        assert "(layer) cannot have the bits of litert" in refused.err
        accepted = command(path, *arguments, "--approximate")
        assert accepted.code == 0
        assert accepted.err.count("(layer) only approximates litert") == 1
