"""What a back end of one's own takes from ours, as the example back end uses it."""

import runpy

import numpy as np
import pytest
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, f32, i8, i32
from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint

import quantdialect
from quantdialect import Program, QuantError, UniformQuantizedType, build_rescale, rescale
from quantdialect.dialect import qnn
from quantdialect.passes import FormQnnOpsPass

import oracle
from support import ROOT, assert_same


def test_the_example_chip_and_our_rescale_compute_the_layer():
    npu = runpy.run_path(ROOT / "examples/npu/npu.py")
    module, ctx = quantdialect.load(ROOT / "examples/npu/layer.mlir"), quantdialect.make_context()
    FormQnnOpsPass().apply(ctx, module)
    npu["ConvertQnnToNpuPass"]().apply(ctx, module)
    ops = {op.name: op for op in module.walk()}
    weights = np.reshape(ops["npu.conv"].weights.get_values(), (2, 2, 2))

    x = np.random.default_rng(0).integers(-40, 40, (3, 3))
    windows = np.lib.stride_tricks.sliding_window_view(x, (2, 2))
    sums = np.einsum("pqhw,ohw->pqo", windows, weights) + ops["npu.conv"].start.get_values()
    taps = np.array([[[1, 2], [3, 4]], [[-1, 0], [5, -9]]]) * [[[0.25]], [[0.125]]]
    real = np.einsum("pqhw,ohw->pqo", (windows + 3) * 0.5, taps) + np.array([1, 2])
    # Fixed point sends a tie upward.
    expected = np.floor(np.maximum(real, 0) / 0.75 + 0.5) + 10
    assert_same(rescale(ops["qnn.requantize"], sums[None])[0], expected)


def test_sums_of_a_full_64_bits_saturate():
    sums = Block(arg_types=[qnn.AccumulatorType(64, 1e-12)]).args[0]
    op = qnn.RequantizeOp(sums, UniformQuantizedType(i8, f32, 0.5, 3))
    assert rescale(op, [5 * 10**12, -(2**63), 2**63 - 1]).tolist() == [13, -128, 127]


@pytest.mark.parametrize("double", [False, True])
def test_the_rescale_on_a_scalar_and_on_numbers(double):
    factor, block = 1583594044 / 2**40, Block(arg_types=[i32])
    sums = Block(arg_types=[qnn.AccumulatorType(32, factor)]).args[0]
    op = qnn.RequantizeOp(sums, UniformQuantizedType(i8, f32, 1.0, -3), double_rounding=double)
    block.add_op(func.ReturnOp(build_rescale(op, block.args[0], InsertPoint.at_end(block))))
    program = Program(ModuleOp([func.FuncOp("main", ([i32], [i8]), Region(block))]))
    values = [7984, -7984, 0, 2**31 - 1]
    expected = [
        min(oracle.apply_scale(v, *oracle.multiplier(factor), double) - 3, 127) for v in values
    ]
    assert [program(value) for value in values] == rescale(op, values).tolist() == expected
    with pytest.raises(QuantError, match="takes integers that fit i32"):
        rescale(op, [2**31])
