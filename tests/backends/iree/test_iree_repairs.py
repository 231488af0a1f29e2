"""What IREE gets wrong on its own, and the edits to its kernels."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import quantdialect
from quantdialect import Program, QuantError
from quantdialect.backends.iree.strict import MissingSiteError, make_strict
from quantdialect.backends.iree.target import find_target
from quantdialect.backends.iree.tool import iree_compile
from quantdialect.execution.bytecode import bytecode_for
from quantdialect.execution.entry import Entry

from support import ENVIRONMENT, assert_same, onnx_model, opt, run_in_onnx_runtime

pytest.importorskip("iree.compiler")

STRIDED = {"strides": [2, 2]}


def on_iree(tmp_path, model):
    """Compiled for its dynamic sizes, whatever the arguments."""
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    return Program(quantdialect.load(tmp_path / "m.onnx"), engine="iree")


@pytest.mark.parametrize("batch", [1, "N"])
def test_windows_that_fit_once_and_strided_insertions(tmp_path, batch):
    nodes = [
        ("Conv", "x w", "conv", {**STRIDED, "pads": [1] * 4}),
        ("MaxPool", "y", "pool", {**STRIDED, "kernel_shape": [2, 2]}),
        ("Pad", "x pads", "padded", {}),
        ("ConvTranspose", "padded t", "spread", STRIDED),
    ]
    inputs = {"x": np.arange(8, dtype="f4").reshape(1, 2, 2, 2)}
    inputs["y"] = np.arange(18, dtype="f4").reshape(1, 2, 3, 3)
    constants = {"w": np.ones((1, 2, 3, 3), "f4"), "t": np.ones((2, 1, 3, 3), "f4")}
    constants["pads"] = [0, 0, 1, 1, 0, 0, 0, 0]
    types = {name: ("f4", [batch, *x.shape[1:]]) for name, x in inputs.items()}
    model = onnx_model(nodes, types, ["conv", "pool", "spread"], constants)
    results = on_iree(tmp_path, model).run(inputs)
    for actual, expected in zip(results, run_in_onnx_runtime(model, inputs), strict=True):
        assert_same(actual, expected)


def test_a_masked_matmul_and_a_gather_from_a_slice(tmp_path):
    nodes = [
        ("Where", "mask zero x", "kept", {}),
        ("MatMul", "kept x", "product", {}),
        ("Slice", "x start end axes", "column", {}),
        ("Gather", "column places", "picked", {"axis": 1}),
    ]
    inputs = {"x": np.arange(324, dtype="f4").reshape(1, 4, 9, 9) % 7, "places": np.int64([3, 0])}
    inputs["mask"] = np.arange(9).reshape(1, 1, 9, 1) % 3 == 0
    constants = {"zero": np.float32(0), "start": [2], "end": [3], "axes": [3]}
    model = onnx_model(nodes, inputs, ["product", "picked"], constants)
    results = on_iree(tmp_path, model).run(inputs)
    for actual, expected in zip(results, run_in_onnx_runtime(model, inputs), strict=True):
        assert_same(actual, expected)


def test_long_sums_do_not_drift(tmp_path):
    nodes = [("ReduceSum", f"{name}", f"sum_{name}", {}) for name in "xy"]
    nodes.append(("MatMul", "x x", "dot", {}))
    x = np.full(1 << 20, 0.7, np.float32)
    model = onnx_model(nodes, {"x": x, "y": ("f4", ["N"])}, ["sum_x", "sum_y", "dot"], {})
    results = on_iree(tmp_path, model)(x, x)
    assert [result.item() for result in results] == [x[0] * 2**20] * 2 + [x[0] * x[0] * 2**20]


def test_a_dynamic_batch_of_one_column_leaves_the_heap_whole(tmp_path):
    nodes = [("MatMulInteger", "x w", "y", {})]
    model = onnx_model(nodes, {"x": ("i1", ["N", 10, 64])}, ["y"], {"w": np.ones((64, 1), "i1")})
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    script = """if True:
        import numpy as np, quantdialect
        program = quantdialect.Program(quantdialect.load("m.onnx"), engine="iree", threads=1)
        for batch in range(1, 200):
            assert (program(np.ones((batch, 10, 64), np.int8)) == 64).all()
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=ENVIRONMENT, check=True)


ARGUMENTS = """
func.func @main(%a: tensor<4x4xf32>, %b: tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<4x4xf32>) {
  %zero = arith.constant 0 : index
  %first = tensor.extract %a[%zero, %zero] : tensor<4x4xf32>
  %is_number = arith.cmpf ord, %first, %first : f32
  cf.assert %is_number, "it starts with >> NaN"
  %difference = arith.subf %a, %b : tensor<4x4xf32>
  return %difference, %b : tensor<4x4xf32>, tensor<4x4xf32>
}"""


def test_strided_arguments_and_a_failed_assertion(engine):
    program = Program(quantdialect.parse(ARGUMENTS, "f.mlir"), engine=engine)
    a, b = np.arange(32, dtype=np.float32).reshape(2, 4, 4) ** 2
    with pytest.raises(QuantError) as raised:
        program(a * np.nan, b)
    assert str(raised.value) == "f.mlir:6:3: 'cf.assert' failed: it starts with >> NaN"
    calls = [program(a.T, b.T), program(b.T, a.T)]
    assert_same(calls, [[(a - b).T, b.T], [(b - a).T, a.T]])


SQUARES = """func.func @main(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %y = arith.mulf %x, %x : tensor<4096xf32>
  return %y : tensor<4096xf32>
}"""


@pytest.mark.parametrize(
    ("triple", "cpu", "wanted", "inexact"),
    [
        ("armv7-linux-gnueabihf", "cortex-a7", ["vmsr", "vmul.f32\ts"], "vmul.f32\tq"),
        ("i686-linux-gnu", None, ["ldmxcsr", "mulps"], "fmul"),
    ],
)
def test_32_bit_processors_get_exact_instructions(triple, cpu, wanted, inexact, tmp_path):
    target = find_target("cpu", triple, cpu)
    flags = (*target.flags, f"--iree-hal-dump-executable-intermediates-to={tmp_path}")
    bytecode_for(Entry(quantdialect.parse(SQUARES)), replace(target, flags=flags))
    assembly = next(tmp_path.glob("*.s")).read_text()
    assert [word in assembly for word in (*wanted, inexact)] == [True, True, False]


@pytest.fixture(scope="module")
def kernels():
    return iree_compile(["-", *find_target().flags, "--compile-to=executable-targets"], SQUARES)


def test_every_edit_finds_its_site(kernels):
    strict = make_strict(kernels, find_target())
    for gone in ("fastmath<contract>", '"align"'):
        assert (gone in kernels, gone in strict) == (True, False)
    for added in ("llvm.inline_asm", "llvm.intr.prefetch"):
        assert (added in kernels, added in strict) == (False, True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("llvm.func @main_", "llvm.func @other_", "has no translated function"),
        ('"align"', '"dereferenceable"', "how its buffers are aligned"),
        (" fastmath<contract>", "", "may be contracted"),
    ],
)
def test_a_missing_site_is_loud(kernels, old, new, message):
    with pytest.raises(MissingSiteError, match=message):
        make_strict(kernels.replace(old, new), find_target())


@pytest.mark.parametrize(("cast", "prefetches"), [("qcast", 1), ("dcast", 2)])
def test_scales_and_narrow_stores_are_not_prefetched(cast, prefetches):
    scales = ", ".join(f"{scale}.0" for scale in range(1, 257))
    types = ["tensor<64x256xf32>", f"tensor<64x256x!quant.uniform<i8:f32:1, {{{scales}}}>>"]
    source, result = types if cast == "qcast" else types[::-1]
    body = f"%y = quant.{cast} %x : {source} to {result}\nreturn %y : {result}"
    text = opt(f"func.func @main(%x: {source}) -> {result} {{\n{body}\n}}", "--quant-to-arith")
    target = find_target("cpu", "x86_64-linux-gnu", "haswell")
    kernels = iree_compile(["-", *target.flags, "--compile-to=executable-targets"], text)
    assert make_strict(kernels, target).count("llvm.intr.prefetch") == prefetches
