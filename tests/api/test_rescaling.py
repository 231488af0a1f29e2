"""What a back end of one's own takes from ours, as the example back end uses it."""

import runpy

import numpy as np
import pytest
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, ModuleOp, TensorType, f32, i8, i32
from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint

import quantdialect
from quantdialect import Program, QuantError, UniformQuantizedType, build_rescale, rescale
from quantdialect.dialect import StorageCastOp, qnn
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


X, Y = UniformQuantizedType(i8, f32, 0.5, 1), UniformQuantizedType(i8, f32, 0.3, -2)
CODES = np.random.default_rng(1).integers(-20, 20, (2, 2, 4))


def operand(*shape):
    return Block(arg_types=[TensorType(X, shape)]).args[0]


def weights(*codes):
    attr = DenseIntOrFPElementsAttr.from_list(TensorType(i8, [len(codes)]), codes)
    return StorageCastOp(arith.ConstantOp(attr), X)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("build", "real"),
    [
        (lambda x: qnn.SubOp(x, x, Y), np.subtract),
        (lambda x: qnn.AddOp(x, x, Y, runtime="tflite-micro"), np.add),
        (lambda x: qnn.MulOp(x, x, Y, runtime="onnxruntime"), np.multiply),
        (lambda x: qnn.WeightedSumOp([x, x], [2, -1], Y, offset=3), lambda a, b: 2 * a - b + 3),
        (lambda x: qnn.AddOp(weights(3, 5, 7, 9), x, Y), lambda a: a + np.arange(1, 5)),
        (lambda x: qnn.PreluOp(x, weights(2), Y), lambda a: np.where(a < 0, a / 2, a)),
        (lambda x: qnn.ActivationOp(x, Y, function="tanh"), np.tanh),
        (lambda x: qnn.MeanOp(x, Y, axes=[1]), lambda a: a.mean(1)),
        (lambda x: qnn.SoftmaxOp(x, Y), softmax),
    ],
)
def test_any_op_that_rounds_gives_the_nearest_code(build, real):
    op = build(operand(2, 4))
    arrays = list(CODES[: sum(quantdialect.read_codes(x) is None for x in op.operands)])
    expected = np.clip(real(*((codes - 1) * 0.5 for codes in arrays)) / 0.3 - 2, -128, 127)
    actual = rescale(op, arrays if len(arrays) > 1 else arrays[0])
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() < 0.501


def test_a_pool_takes_a_tensor_of_its_own_shape():
    op = qnn.AveragePoolOp(operand(1, 1, 4), X, window=[2], strides=[2], layout="NCW")
    assert rescale(op, [[[2, 4, 10, 20]]]).tolist() == [[[3, 15]]]
    with pytest.raises(QuantError, match="combines elements, so it needs a tensor of shape"):
        rescale(op, [2, 4, 10, 20])


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (qnn.MulOp(operand(4), operand(4), X), 7),
        (qnn.AddOp(operand(4), weights(11), X), 15),
        (qnn.ActivationOp(operand(4), X, function="leaky_relu", alpha=0.5), 5),
    ],
)
def test_an_elementwise_op_is_built_on_scalars(op, expected):
    count = sum(quantdialect.read_codes(x) is None for x in op.operands)
    block = Block(arg_types=[i8] * count)
    block.add_op(func.ReturnOp(build_rescale(op, block.args, InsertPoint.at_end(block))))
    program = Program(ModuleOp([func.FuncOp("main", ([i8] * count, [i8]), Region(block))]))
    assert program(*[5, 4][:count]) == expected


@pytest.mark.parametrize(
    ("op", "reason"),
    [
        (qnn.MatmulOp(operand(4), operand(4)), "its sums are exact, so pass the qnn.requantize"),
        (qnn.ReduceMaxOp(operand(4), axes=[0]), "it only picks"),
        (qnn.LookupOp(operand(4), np.zeros(256, np.int8), X), "its results are in its 'table'"),
        (weights(1), "it is no qnn op"),
        (qnn.AddOp(operand(4), operand(4), X), r"each of its operands \[0, 1\].* but got 1"),
        (qnn.AddOp(operand(4), weights(1, 2, 3, 4), X), "needs a tensor of rank 1"),
    ],
)
def test_it_says_why_it_cannot(op, reason):
    with pytest.raises(QuantError, match=reason):
        rescale(op, 1)


@pytest.mark.parametrize("weight", [0.4, 1e3, 2e5, 1e7])
def test_a_weighted_sum_keeps_an_offset_that_is_no_whole_step_of_its_input(weight):
    module = quantdialect.parse(f"""
!q = tensor<256x!quant.uniform<i8:f32, 1.0>>
func.func @main(%x: !q) -> !q {{
  %y = qnn.weighted_sum %x {{weights = [dense<{weight:.1f}> : tensor<f64>],
                            offset = dense<0.15> : tensor<f64>}} : (!q) -> !q
  return %y : !q
}}""")
    codes = np.arange(-128, 128)
    assert_same(Program(module)(np.int8(codes)), np.rint(codes * weight + 0.15).clip(-128, 127))
