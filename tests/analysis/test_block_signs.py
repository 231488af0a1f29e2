"""The signs of block weights are found however the loop that applies them is spelled."""

import numpy as np
import pytest
from xdsl.dialects.builtin import TensorType, UnknownLoc, f32, i8
from xdsl.ir import Block
from xdsl.rewriter import InsertPoint

from quantdialect.analysis.signs import signs_applied_to
from quantdialect.builder.emitter import Emitter, Indexed, whole

SIGNS = np.array([[1, -1, 0], [-1, 1, 1]])


def found(body, table=SIGNS, element=i8, axes=(0, 1)):
    """Applies `body` to a 2x12 matrix in blocks of 4, and reads that back."""
    block = Block(arg_types=[TensorType(f32, [2, 12])])
    emit = Emitter(InsertPoint.at_end(block), UnknownLoc())
    view = emit.expand(block.args[0], [[2], [3, 4]])
    table = emit.tensor_constant(table.astype(np.int8 if element == i8 else np.float32), element)
    product = emit.map([2, 3, 4], f32, body, Indexed(table, axes), whole(view))
    result = emit.collapse(product, [1, 2])
    read = signs_applied_to(block.args[0], 1, 4)
    assert read is None or read.result is result
    return read and read.signs.tolist()


def times(emit, sign, x):
    return emit.mul(x, emit.convert(sign, f32))


def test_any_spelling_gives_the_signs():
    assert found(times) == SIGNS.tolist()
    assert found(Emitter.mul, element=f32) == SIGNS.tolist()
    assert found(times, SIGNS.T, axes=(1, 0)) == SIGNS.tolist()


@pytest.mark.parametrize(
    "case",
    [
        {"body": times, "table": SIGNS * 2},
        {"body": times, "table": SIGNS / 2, "element": f32},
        {"body": times, "table": np.ones((2, 4)), "axes": (0, 2)},
        {"body": Emitter.add, "element": f32},
        {"body": lambda emit, sign, x: emit.mul(x, emit.convert(sign, f32, is_signed=False))},
    ],
)
def test_other_loops_are_left_alone(case):
    assert found(**case) is None
