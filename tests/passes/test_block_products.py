"""A `linalg.matmul` of block weights reads them packed, whatever their type."""

import ml_dtypes
import numpy as np

import quantdialect

from support import FLOATS, Function, opt, tensor, uniform

ROWS, COLUMNS = 16, 6
# Storage, its codes in NumPy and in MLIR, the expressed type, and the size of a block on each axis.
CASES = [
    ("i4", np.int8, "i4", "f32", (8, 1)),
    ("u2", np.uint8, "i2", "f64", (4, 3)),
    ("i8", np.int8, "i8", "f32", (16, 2)),
    ("u4", np.uint8, "i4", "f16", (4, 6)),
    ("f8E4M3FN", ml_dtypes.float8_e4m3fn, "f8E4M3FN", "f32", (8, 2)),
]


def add_product(f, random, storage, dtype, element, expressed, block, lowest_zero=0):
    low = 0 if storage[0] == "u" else -3
    codes = random.integers(low, 4, (ROWS, COLUMNS)).astype(dtype)
    scales = random.choice([0.5, 1, 2], (ROWS // block[0], COLUMNS // block[1]))
    zeros = random.integers(lowest_zero, lowest_zero + 2, scales.shape) * (storage[0] != "f")
    type = uniform(storage, expressed, scales, zeros, f"{{0:{block[0]}, 1:{block[1]}}}")
    stored = tensor(codes.shape, element)
    constant = f.op(f'arith.constant dense<"0x{codes.tobytes().hex()}"> : {stored}', stored)
    w = f.cast("dcast", f.cast("scast", constant, type), expressed)
    values = random.integers(-2, 3, (3, ROWS)).astype(FLOATS[expressed])
    x, start = f.argument(values), f.constant(np.ones((3, COLUMNS), values.dtype))
    operands = f"ins({x.name}, {w.name} : {x.type}, {w.type}) outs({start.name} : {start.type})"
    spread = np.ones(block)
    weights = (codes.astype(float) - np.kron(zeros, spread)) * np.kron(scales, spread)
    f.expect(f.op(f"linalg.matmul {operands} -> {start.type}", start.type), 1 + values @ weights)


def test_each_kind_of_storage(engine):
    f, random = Function(), np.random.default_rng(0)
    for case in CASES:
        add_product(f, random, *case)
    assert f"tensor<{ROWS}x{COLUMNS}x" not in opt(str(f), "--quant-to-arith")
    f.check(engine)


def test_a_zero_point_beyond_the_codes_keeps_a_loop_of_its_own():
    f = Function()
    add_product(f, np.random.default_rng(1), *CASES[0], lowest_zero=300)
    assert f"tensor<{ROWS}x{COLUMNS}xf32>" in opt(str(f), "--quant-to-arith")
    f.check()


def test_weights_in_a_resource():
    text = """!q = tensor<4x1x!quant.uniform<i8:f32:{0:4}, {{0.5:1}}>>
    func.func @main(%x: tensor<1x4xf32>, %y: tensor<1x1xf32>) -> tensor<1x1xf32> {
      %c = arith.constant dense_resource<w> : tensor<4x1xi8>
      %q = quant.scast %c : tensor<4x1xi8> to !q
      %w = quant.dcast %q : !q to tensor<4x1xf32>
      %r = linalg.matmul ins(%x, %w : tensor<1x4xf32>, tensor<4x1xf32>)
        outs(%y : tensor<1x1xf32>) -> tensor<1x1xf32>
      return %r : tensor<1x1xf32>
    }
    {-# dialect_resources: { builtin: { w: "0x01000000FF010305" } } #-}"""
    assert "tensor<4x1xf32>" not in opt(text, "--quant-to-arith")
    assert quantdialect.Program(quantdialect.parse(text))([[1, 2, 3, 4]], [[0]]).item() == 10
