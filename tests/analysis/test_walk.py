"""The walk that exporters share, and moves read as steps, against NumPy's own moves."""

import numpy as np
import pytest
from xdsl.dialects import func
from xdsl.dialects.builtin import TensorType, UnknownLoc, i32
from xdsl.ir import Block, Region
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr
from xdsl.rewriter import InsertPoint

import quantdialect
from quantdialect.analysis import rearrangements as steps
from quantdialect.analysis.constants import splat_of
from quantdialect.analysis.walk import Unwritable, Walk
from quantdialect.builder import movement
from quantdialect.builder.broadcasting import broadcast_to
from quantdialect.builder.emitter import Emitter, Indexed
from quantdialect.builder.functions import choose_function

from support import DATA

X = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
PLACES = np.array([[2, -1], [0, 1]], np.int32)
D0, D1 = AffineDimExpr(0), AffineDimExpr(1)


def spread():
    result = np.full((2, 5, 10), 7)
    result[:, ::2, ::3] = X
    return result


def copied(sizes, *indices):
    return lambda emit, x: emit.map(sizes, i32, lambda _, each: each, Indexed(x, indices))


MOVES = {
    "reshape": (lambda e, x: movement.reshape(e, x, [4, 6]), X.reshape(4, 6)),
    "transpose": (lambda e, x: e.transpose(x, [2, 0, 1]), X.transpose(2, 0, 1)),
    "slice": (lambda e, x: movement.sliced(e, x, {2: range(1, 4, 2)}), X[:, :, 1::2]),
    "reversal": (lambda e, x: movement.sliced(e, x, {1: range(2, -1, -1)}), X[:, ::-1]),
    "pad": (lambda e, x: e.pad(x, [0, 1, 0], [0, 0, 2], 0), np.pad(X, [(0, 0), (1, 0), (0, 2)])),
    "concat": (lambda e, x: movement.concatenate(e, [x, x], 1), np.concatenate([X, X], 1)),
    "broadcast": (lambda e, x: broadcast_to(e, x, [2, 2, 3, 4]), np.stack([X, X])),
    "spread": (lambda e, x: movement.spread_out(e, x, [1, 2, 3], 7), spread()),
    "gather": (
        lambda e, x: movement.gather(e, x, e.tensor_constant(PLACES, i32), 1),
        X.take(PLACES, 1),
    ),
    "row": (copied([4, 2], D1, AffineConstantExpr(2), D0), X[:, 2].T),
    "backwards": (copied([3, 2], AffineConstantExpr(1), D0 * -1 + 2, D1 * 2), X[1, ::-1, ::2]),
}


def walk_of(build):
    block = Block(arg_types=[TensorType(i32, X.shape)])
    emit = Emitter(InsertPoint.at_end(block), UnknownLoc())
    emit.insert(func.ReturnOp(build(emit, *block.args)))
    return Walk(func.FuncOp("main", ([], []), Region(block)), "a test")


def applied(step, x, array):
    match step:
        case steps.Reshape():
            return x.reshape(step.sizes)
        case steps.Transpose():
            return x.transpose(step.order)
        case steps.Slice():
            ranges = zip(step.starts, step.sizes, step.strides, strict=True)
            return x[tuple(slice(a, a + n * stride, stride) for a, n, stride in ranges)]
        case steps.Pad():
            amounts = list(zip(step.before, step.after, strict=True))
            return np.pad(x, amounts, constant_values=splat_of(step.filler))
        case steps.Concat():
            return np.concatenate([x, *map(array, step.others)], step.axis)
        case steps.Broadcast():
            assert x.ndim == len(step.sizes)
            return np.broadcast_to(x, step.sizes)
    places = step.indices
    return x.take(places if isinstance(places, np.ndarray) else array(places), step.axis)


@pytest.mark.parametrize("name", MOVES)
def test_the_steps_of_a_move_give_its_elements(name):
    build, expected = MOVES[name]
    walk = walk_of(build)
    values = {walk.function.args[0]: X}

    def array(value):
        return values.get(value, walk.constant(value))

    for op in walk.layers:
        source, found = steps.rearranged_by(op)
        x = array(source)
        for step in found:
            shape, x = steps.shape_after(step, x.shape), applied(step, x, array)
            assert x.shape == shape
        values[op.results[0]] = x
    np.testing.assert_array_equal(values[walk.results[0]], expected)


@pytest.mark.parametrize("name", MOVES)
def test_a_move_of_a_constant_is_no_layer(name):
    build, expected = MOVES[name]
    walk = walk_of(lambda emit, _: build(emit, emit.tensor_constant(X, i32)))
    assert walk.layers == []
    np.testing.assert_array_equal(walk.constant(walk.results[0]), expected)


def test_a_diagonal_has_no_steps():
    (op,) = walk_of(copied([2], D0, D0, D0)).layers
    with pytest.raises(Unwritable, match="diagonal"):
        steps.rearranged_by(op)


def test_a_refusal_names_the_layer():
    pytest.importorskip("ai_edge_litert")
    walk = Walk(choose_function(quantdialect.load(DATA / "tflite/mlp_int8.tflite"), None), "TOSA")
    product = walk.layers[0]
    assert walk.constant(product.operands[1]).dtype == np.int8
    message = r"'qnn.matmul' \(.*MatMul.*\) cannot be written as TOSA: it is too wide"
    with pytest.raises(quantdialect.QuantError, match=message), walk.writing(product):
        raise Unwritable("it is too wide")
