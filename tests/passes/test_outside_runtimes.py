"""Lowered IR in other hands: LLVM 22, stock xDSL, and IREE's GPU compilers."""

import ml_dtypes
import numpy as np
import pytest

import quantdialect
from quantdialect.backends.iree.target import find_target
from quantdialect.execution.bytecode import bytecode_for
from quantdialect.execution.entry import Entry
from quantdialect.execution.options import Options

from support import (
    ROOT,
    Function,
    assert_same,
    onnx_model,
    opt,
    outside,
    run_in_onnx_runtime,
    to_llvm_dialect,
    uniform,
)

EVERY_OP = (ROOT / "tests/data/every_op.mlir").read_text()


def beside_onnx_runtime(x, scales, zero_points, storage, blocks="", **layout):
    """Our function and ONNX Runtime's outputs, for a quantize and for the dequantize of that."""
    nodes = [("QuantizeLinear", "x s z", "q", layout), ("DequantizeLinear", "q s z", "y", layout)]
    outputs = ["y"] if storage.startswith("f") else ["q", "y"]
    model = onnx_model(nodes, {"x": x}, outputs, {"s": scales, "z": zero_points})
    f, expressed = Function(), f"f{x.itemsize * 8}"
    type = uniform(storage, expressed, scales, zero_points, blocks)
    quantized = f.cast("qcast", f.argument(x), type)
    values = {"q": quantized, "y": f.cast("dcast", quantized, expressed)}
    for name, expected in zip(outputs, run_in_onnx_runtime(model, {"x": x}), strict=True):
        f.expect(values[name], expected)
    return f


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
@pytest.mark.parametrize(
    ("shape", "blocks", "layout"),
    [
        ((), "", {}),
        ((16,), 0, {"axis": 0}),
        ((64,), 1, {"axis": 1}),
        ((16, 4), "{0:1, 1:16}", {"axis": 1, "block_size": 16}),
    ],
    ids=["per-tensor", "first axis", "last axis", "blocks"],
)
def test_llvm_gives_the_bits_of_onnx_runtime(dtype, shape, blocks, layout):
    random, limits = np.random.default_rng(0), np.iinfo(dtype)
    scales = np.asarray(random.choice([0.5, 0.3, 0.0123, 1.7], shape), np.float32)
    zero_points = np.asarray(random.integers(limits.min, limits.max, shape), dtype)
    x = random.normal(0, limits.max / 4, (16, 64)).astype(np.float32)
    x[:4] = np.arange(-128, 128).reshape(4, 64) / 4
    if not shape:
        x[4, :4] = [np.inf, -np.inf, 1e30, np.nan]
    f = beside_onnx_runtime(x, scales, zero_points, f"{limits.kind}{limits.bits}", blocks, **layout)
    for actual, expected in zip(f.run_in_llvm(), f.expected, strict=True):
        assert_same(actual.view(expected.dtype).reshape(x.shape), expected)


@pytest.mark.parametrize(
    ("storage", "dtype"), [("f8E4M3FN", ml_dtypes.float8_e4m3fn), ("f8E5M2", ml_dtypes.float8_e5m2)]
)
def test_float8_gives_the_bits_of_onnx_runtime(storage, dtype, engine):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
    beside_onnx_runtime(x, np.float32(0.75), np.zeros((), dtype), storage).check(engine)


def test_every_op_is_in_the_sample():
    assert all(f"{op.name} " in EVERY_OP for op in quantdialect.Quant.operations)


@pytest.fixture(scope="module")
def lowered():
    return opt(EVERY_OP, "--quant-to-arith")


def test_stock_xdsl_verifies_the_lowering(lowered):
    assert "quant" not in lowered
    assert outside("xdsl-opt", stdin=lowered).out.count("linalg.generic") == lowered.count(
        "linalg.generic"
    )


def test_llvm_compiles_the_lowering(lowered):
    # LLVM has no arithmetic on 8-bit floats.
    without_f8 = opt(EVERY_OP.replace("f8E4M3FN", "i8"), "--quant-to-arith")
    assert "linalg.generic" in outside("mlir-opt-22", stdin=lowered).out
    module = outside("mlir-translate-22", "--mlir-to-llvmir", stdin=to_llvm_dialect(without_f8)).out
    assert "define " in module


def test_plain_iree_compiles_the_lowering(lowered):
    compiler = pytest.importorskip("iree.compiler")
    assert b"main" in compiler.compile_str(lowered, target_backends=["llvm-cpu"])


@pytest.mark.parametrize(
    ("device", "format"), [("cuda", b"cuda-nvptx"), ("vulkan", b"vulkan-spirv")]
)
@pytest.mark.parametrize("fuse", [False, True])
def test_every_op_compiles_for_gpus(device, format, fuse):
    pytest.importorskip("iree.compiler")
    entry = Entry(quantdialect.parse(EVERY_OP), Options("matmul" if fuse else "main", fuse=fuse))
    entry.lower()
    assert format in bytecode_for(entry, find_target(device))
