"""Finds the signs by which blocks of weights are multiplied, since a type's scales are positive."""

from typing import NamedTuple

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import SSAValue

from quantdialect.analysis.moves import RESHAPES
from quantdialect.builder.shapes import is_unranked, shape_of
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import constant_value
from quantdialect.support.arrays import Array


class SignedBlocks(NamedTuple):
    result: SSAValue
    """The tensor after the multiplication, in its first shape."""
    signs: Array
    """-1, 0 or 1 for each block, along the tensor's axes."""


def signs_applied_to(value: SSAValue, axis: int, size: int) -> SignedBlocks | None:
    """Reads a tensor's only use as a product with one constant sign for each block along `axis`."""
    shape = list(shape_of(value.type))
    shape[axis : axis + 1] = [shape[axis] // size, size]
    view = _only_reshape_of(value, shape)
    user = view and view.get_user_of_unique_use()
    loop = user and Structured.of(user)
    if not view or not loop or loop.reductions or len(loop.outputs) != 1:
        return None
    if (factors := _factors_of(loop, view)) is None:
        return None
    view_loops, sign_loops = map(loop.loops_of, factors)
    block_loops = [number for place, number in enumerate(view_loops) if place != axis + 1]
    is_per_block = len(sign_loops) == len(block_loops) and {*sign_loops} == {*block_loops}
    if None in view_loops or view_loops != loop.loops_of(-1) or not is_per_block:
        return None
    signs = constant_value(loop.inputs[factors[1]])
    result = _only_reshape_of(loop.op.results[0], list(shape_of(value.type)))
    if result is None or signs is None or not _are_signs(signs):
        return None
    return SignedBlocks(result, signs.transpose([*map(sign_loops.index, block_loops)]))


def _only_reshape_of(value: SSAValue, shape: list[int]) -> SSAValue | None:
    """Finds the result of a value's only use, if that reshapes it to `shape`."""
    user = value.get_user_of_unique_use()
    if not isinstance(user, RESHAPES) or is_unranked((result := user.results[0]).type):
        return None
    return result if list(shape_of(result.type)) == shape else None


def _factors_of(loop: Structured, view: SSAValue) -> tuple[int, int] | None:
    """Finds the input numbers of `view` and of its factor, if the loop yields their product."""
    if not isinstance(multiply := loop.yielded[0].owner, arith.MulfOp):
        return None
    numbers: dict[SSAValue, int] = {x: number for number, x in enumerate(loop.body.args[:-1])}
    for x, factor in ((multiply.lhs, multiply.rhs), (multiply.rhs, multiply.lhs)):
        if isinstance(conversion := factor.owner, arith.SIToFPOp | arith.ExtFOp):
            factor = conversion.input
        if x in numbers and factor in numbers and loop.inputs[numbers[x]] is view:
            return numbers[x], numbers[factor]
    return None


def _are_signs(values: Array) -> bool:
    return values.dtype.kind in "if" and np.array_equal(np.sign(values), values)
