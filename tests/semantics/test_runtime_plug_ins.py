"""Runtimes that plug-ins add: the example chip's, and the one in docs/extending.md."""

import re
import sys
import tomllib

import numpy as np
import pytest
from c_support import Build

import quantdialect
from quantdialect import Program, QuantError, QuantWarning
from quantdialect.runtimes import runtime_names
from quantdialect.semantics.runtimes import runtime_named
from quantdialect.support.runtime_registry import GROUP, runtime_entry

from support import (
    DATA,
    ROOT,
    assert_same,
    calibrate_command,
    compile_command,
    onnx_model,
    opt,
    opt_command,
    run_command,
)

NPU = ROOT / "examples/npu"
DSP = re.search(r"# dsp.py\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S)[1]

# One convolution, in the orders NHWC and OHWI. The scales are exact in f32, and so are the sums'.
RNG = np.random.default_rng(0)
X = RNG.integers(-128, 128, (1, 6, 6, 3), dtype=np.int8)
W = RNG.integers(-127, 128, (4, 2, 2, 3), dtype=np.int8)
B = RNG.integers(-4000, 4000, 4, dtype=np.int32)
SX, SW, SY = np.float32(0.5), np.float32([3, 5, 7, 9]) / 1024, np.float32(0.6875)
ZX, ZY = np.int8(-3), np.int8(10)


def chip(sums, factors, zero_point, lowest=-128):
    """The chip's rescaler: the top 15 bits of each factor, and a floor."""
    unit = 2.0 ** (np.floor(np.log2(factors)) - 14)
    return np.clip(np.floor(sums * (factors // unit * unit)) + zero_point, lowest, 127)


def sums_of(x, weights, bias, zero_point):
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(int), (2, 2), (1, 2))
    return np.einsum("npqchw,ohwc->npqo", windows - zero_point, weights) + bias


ON_THE_CHIP = chip(sums_of(X, W, B, ZX), np.float64(SX * SW) / np.float64(SY), ZY)


def forget(*modules):
    runtime_entry.cache_clear()
    runtime_named.cache_clear()
    for module in modules:
        sys.modules.pop(module, None)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a package of one module on the path, with the metadata that pip would write."""
    modules = []

    def install(module, source, **runtimes):
        info = tmp_path / "site" / f"{module}-1.dist-info"
        info.mkdir(parents=True, exist_ok=True)
        (info / "METADATA").write_text(f"Name: {module}\nVersion: 1\n")
        entries = [f"{name} = {place}" for name, place in runtimes.items()]
        (info / "entry_points.txt").write_text("\n".join([f"[{GROUP}]", *entries]))
        (info.parent / f"{module}.py").write_text(source)
        monkeypatch.syspath_prepend(info.parent)
        modules.append(module)
        forget(module)

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield install
    forget(*modules)


@pytest.fixture
def npu(install):
    project = tomllib.loads((NPU / "pyproject.toml").read_text())["project"]
    install("npu_runtime", (NPU / "npu_runtime.py").read_text(), **project["entry-points"][GROUP])


def tflite_conv(folder):
    from tflite_models import Model, Tensor, constant

    model = Model()
    inputs = model.input(X, SX, ZX), constant(W, np.int8, SW), constant(B, np.int32, SX * SW)
    model.op(
        "CONV_2D", inputs, Tensor((1, 5, 5, 4), np.int8, SY, ZY), padding=1, strideH=1, strideW=1
    )
    return model.save(folder / "conv.tflite")


def saved_onnx(folder, nodes, x, **more):
    constants = {"w": W.transpose(0, 3, 1, 2), "b": B, "sx": SX, "sw": SW, "sb": SX * SW, "sy": SY}
    constants |= {"zx": ZX, "zw": np.zeros(4, np.int8), "zy": ZY} | more
    nodes = [
        ("Transpose", "x", "first", {"perm": [0, 3, 1, 2]}),
        *nodes,
        ("Transpose", "q", "y", {"perm": [0, 2, 3, 1]}),
    ]
    (path := folder / "conv.onnx").write_bytes(
        onnx_model(nodes, {"x": x}, ["y"], constants).SerializeToString()
    )
    return path


def qoperator_conv(folder):
    return saved_onnx(folder, [("QLinearConv", "first sx zx w sw zw sy zy b", "q", {})], X)


def qdq_conv(folder):
    nodes = [
        ("DequantizeLinear", "first sx zx", "xf", {}),
        ("DequantizeLinear", "w sw zw", "wf", {"axis": 0}),
        ("DequantizeLinear", "b sb", "bf", {"axis": 0}),
        ("Conv", "xf wf bf", "yf", {}),
        ("QuantizeLinear", "yf sy zy", "q", {}),
    ]
    return saved_onnx(folder, nodes, X)


@pytest.mark.parametrize("write", [tflite_conv, qoperator_conv, qdq_conv])
def test_a_model_file_gets_the_chips_bits(npu, write, tmp_path):
    path = write(tmp_path)
    assert_same(Program(path, runtime="npu")(X), ON_THE_CHIP)
    assert (Program(path, runtime="tflite-micro")(X) != ON_THE_CHIP).mean() > 0.3
    # Saved IR needs no option.
    saved = opt_command(path, "--runtime", "npu").out
    assert_same(Program(quantdialect.parse(saved))(X), ON_THE_CHIP)


def test_mlir_gets_the_chips_bits_and_so_does_rescale(npu):
    x = np.random.default_rng(1).integers(-40, 40, (1, 3, 3, 1), dtype=np.int8)
    weights = np.reshape([[1, 2, 3, 4], [-1, 0, 5, -9]], (2, 2, 2, 1))
    sums = sums_of(x, weights, [8, 32], -3)
    expected = chip(sums, np.array([0.125, 0.0625]) / 0.75, 10, lowest=10)
    assert_same(Program(NPU / "layer.mlir", runtime="npu")(x), expected)
    ops = {op.name: op for op in quantdialect.load(NPU / "layer.mlir", runtime="npu").walk()}
    assert_same(quantdialect.rescale(ops["qnn.requantize"], sums), expected)


def test_the_commands_run_compare_and_compile_for_the_chip(npu, tmp_path):
    path, x, y = tflite_conv(tmp_path), tmp_path / "x.npy", tmp_path / "y.npy"
    np.save(x, X)
    np.save(y, ON_THE_CHIP.astype(np.int8))
    done = run_command(path, "--input", x, "--runtime", "npu", "--expect", y)
    assert done.code == 0, done.err
    assert "first parts from npu" in run_command(path, "--input", x, "--against", "npu").out
    build = Build(tmp_path)
    build.add(path, [[X]], runtime="npu")
    assert_same(build.run()[0][0][0], ON_THE_CHIP)
    assert compile_command(path, "--runtime", "npu", "-o", tmp_path / "again.c").code == 0


def test_calibration_keeps_to_the_chips_limits(npu, tmp_path):
    reals, samples, out = X * SX, tmp_path / "x.npy", tmp_path / "out.mlir"
    path = saved_onnx(
        tmp_path, [("Conv", "first w", "q", {})], reals, w=W.transpose(0, 3, 1, 2) * SY
    )
    np.save(samples, reals)
    command = path, "--input", samples, "--runtime", "npu", "-o", out
    assert "on npu must have 8 bits" in calibrate_command(*command, "--activation-bits", 16).err
    assert calibrate_command(*command).code == 0

    ops = {op.name: op for op in quantdialect.load(out, runtime="npu").walk()}
    x, w = (operand.type.element_type for operand in ops["qnn.conv"].operands[:2])
    y = ops["qnn.requantize"].result.type.element_type
    codes = np.clip(
        np.floor(np.abs(steps := reals / np.float32(x.scale)) + 0.5) * np.sign(steps)
        + x.zero_point,
        -128,
        127,
    )
    weights = quantdialect.read_codes(ops["qnn.conv"].filter).transpose(0, 2, 3, 1)
    factors = ops["qnn.conv"].result.type.element_type.scale_array.ravel() / y.scale_array.item()
    assert w.storage.bits == 8
    # Calibration adds a bias, which makes up for the rounding of the weights.
    bias = quantdialect.read_codes(ops["qnn.conv"].bias)
    expected = chip(sums_of(codes, weights, bias, x.zero_point), factors, y.zero_point)
    assert_same(np.rint(Program(out)(reals) / y.scale) + y.zero_point, expected)


def test_a_changed_formula_is_not_served_from_the_cache(npu, install, tmp_path, monkeypatch):
    pytest.importorskip("iree.compiler")
    monkeypatch.setenv("QUANTDIALECT_CACHE", "on")
    monkeypatch.setenv("QUANTDIALECT_CACHE_DIR", str(tmp_path / "cache"))
    path = tflite_conv(tmp_path)
    assert_same(Program(path, runtime="npu", engine="iree")(X), ON_THE_CHIP)
    assert any((tmp_path / "cache").iterdir())
    source = (NPU / "npu_runtime.py").read_text().replace("to.zero_point,", "to.zero_point - 1,")
    install("npu_runtime", source, npu="npu_runtime:NpuRuntime")
    changed = chip(sums_of(X, W, B, ZX), np.float64(SX * SW) / np.float64(SY), ZY - 1)
    assert_same(Program(path, runtime="npu", engine="iree")(X), changed)


def test_the_documented_runtime_rescales_as_tflite_micro_does(install, tmp_path):
    from tflite_models import run_on

    install("dsp", DSP, dsp="dsp:Dsp")
    assert runtime_names() == ["tflite-micro", "litert", "xnnpack", "onnxruntime", "dsp"]
    path = tflite_conv(tmp_path)
    assert_same(Program(path, runtime="dsp")(X), run_on("tflite-micro", path.read_bytes(), [X])[0])


def test_a_missing_kernel_is_refused_or_approximated(install, tmp_path):
    from tflite_models import Model, Tensor

    install("dsp", DSP, dsp="dsp:Dsp")
    model, y = Model(), X[:, ::-1].copy()
    inputs = model.input(X, 0.5), model.input(y, 0.25)
    model.op("ADD", inputs, Tensor(X.shape, np.int8, 1.0, name="sum"))
    path = model.save(tmp_path / "add.tflite")
    with pytest.raises(QuantError, match=r"bits of dsp: .* kernel for addition; --approximate"):
        quantdialect.load(path, runtime="dsp")
    with pytest.warns(QuantWarning, match="only approximates dsp"):
        program = Program(path, runtime="dsp", approximate=True)
    assert np.abs(program(X, y) - (X * 0.5 + y * 0.25)).max() <= 0.5


@pytest.mark.parametrize("write", [tflite_conv, qoperator_conv, qdq_conv])
def test_a_plug_in_may_refuse_a_product_in_any_format(install, write, tmp_path):
    check = "    def check_product(self, kernel, x, w, to): raise ValueError(f'no {kernel}')\n"
    install("dsp", DSP + check, dsp="dsp:Dsp")
    with pytest.raises(QuantError, match="bits of dsp: no conv; --approximate"):
        quantdialect.load(write(tmp_path), runtime="dsp")


@pytest.mark.parametrize(
    ("method", "op"),
    [("requantize", "requantize %x {"), ("activation", 'activation %x {function = "tanh", ')],
)
def test_a_formula_that_gives_no_codes_is_refused(install, method, op):
    formula = f"    def {method}(self, emit, x, *_): return x.centered(emit, i32)\n"
    install("dsp", DSP + formula, dsp="dsp:Dsp")
    text = f"""!q = tensor<2x!quant.uniform<i8:f32, 0.5:100>>
    func.func @main(%x: !q) -> !q {{
      %y = qnn.{op} runtime = "dsp"}} : (!q) -> !q
      return %y : !q
    }}"""
    with pytest.raises(QuantError, match="formula of dsp gives i32 for codes of i8"):
        Program(quantdialect.parse(text))


def test_a_frontends_marks_hold_for_a_plug_in(npu, tmp_path):
    from tflite_models import Model, Tensor, constant

    model = Model()
    model.op(
        "TILE", [model.input(X, SX), constant([2, 1, 1, 1])], Tensor((2, 6, 6, 3), np.int8, SX)
    )
    with pytest.raises(QuantError, match="bits of npu: TFLite Micro has no TILE"):
        quantdialect.load(model.save(tmp_path / "tile.tflite"), runtime="npu")

    # No quantized type holds a negative scale, so the loop has ONNX Runtime's rescaling built in.
    conv = ("QLinearConv", "first sx zx w sw zw sy zy b", "q", {})
    saved = opt_command(saved_onnx(tmp_path, [conv], X, sw=-SW)).out
    assert "only ONNX Runtime" in opt_command("--runtime", "npu", stdin=saved).err
    assert opt(saved, "--runtime", "onnxruntime")


@pytest.mark.parametrize("form", ["hybrid FULLY_CONNECTED", "uint8 CONCATENATION"])
def test_what_has_literts_arithmetic_built_in_is_for_litert_alone(install, form, tmp_path):
    from tflite_models import Model, Tensor, constant

    install("dsp", DSP, dsp="dsp:Dsp")
    model, rows = Model(), X.reshape(9, 12)
    if form.startswith("hybrid"):
        inputs = model.input(rows * SY), constant(W.reshape(4, 12), np.int8, SW[0]), None
        model.op("FULLY_CONNECTED", inputs, Tensor((9, 4), np.float32))
    else:
        inputs = [model.input(rows.view(np.uint8), scale, 128) for scale in (SX, SY)]
        model.op("CONCATENATION", inputs, Tensor((18, 12), np.uint8, SY, 128))
    path = model.save(tmp_path / "model.tflite")
    with pytest.raises(QuantError, match=f"bits of dsp: only LiteRT's {form} is reproduced"):
        quantdialect.load(path, runtime="dsp")
    assert_same(Program(path, runtime="litert")(*model.arguments), model.run_on("litert")[0])


def test_a_runtime_may_refuse_tflite_files(install):
    pytest.importorskip("ai_edge_litert")
    install("dsp", DSP + "    tflite = None\n", dsp="dsp:Dsp")
    with pytest.raises(QuantError, match="dsp does not run TFLite models"):
        quantdialect.load(DATA / "tflite/mlp_int8.tflite", runtime="dsp")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import nowhere", "ModuleNotFoundError: No module named 'nowhere'"),
        ("class Dsp: name = 'dsp'", "no subclass of quantdialect.runtimes.Runtime"),
        ("from quantdialect.runtimes import Litert as Dsp", "must set name = 'dsp'"),
    ],
)
def test_a_broken_plug_in_is_named_and_spoils_no_other_runtime(install, source, cause):
    install("dsp", source, dsp="dsp:Dsp", litert="dsp:Dsp")
    done = opt_command(NPU / "layer.mlir", "--runtime", "dsp")
    assert done.code == 1
    assert "cannot load the runtime 'dsp' from dsp:Dsp" in done.err
    assert cause in done.err
    assert opt_command(NPU / "layer.mlir", "--runtime", "litert").code == 0


def test_two_plug_ins_cannot_share_a_name(install):
    install("dsp", DSP, dsp="dsp:Dsp")
    install("other", DSP, dsp="other:Dsp")
    with pytest.raises(
        QuantError, match="several plug-ins add the runtime 'dsp': dsp:Dsp and other"
    ):
        Program(NPU / "layer.mlir", runtime="dsp")
