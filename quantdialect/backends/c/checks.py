"""What an op needs of values that are known only at run time."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from quantdialect.backends.c.expressions import (
    TRUTH,
    Counter,
    Expr,
    Reduction,
    Variable,
    literal,
    shared,
)
from quantdialect.backends.c.integers import both, compare, number
from quantdialect.builder.scalars import DIVIDED_BY_ZERO

TRUE = literal(True, TRUTH)


class Requirement(NamedTuple):
    holds: Expr
    complaint: str


def lies_between(x: Expr, first: int, last: int) -> Expr:
    return both(compare(">=", x, number(first)), compare("<=", x, number(last)))


def index_is_inside(indices: Sequence[Expr], shape: Sequence[int]) -> Requirement:
    axes = (lies_between(index, 0, size - 1) for index, size in zip(indices, shape, strict=True))
    complaint = f"an index lies outside a tensor of shape {list(shape)}"
    return Requirement(reduce(both, axes, TRUE), complaint)


def divisor_is_not_zero(divisor: Expr) -> Requirement:
    return Requirement(compare("!=", divisor, literal(0)), DIVIDED_BY_ZERO)


def everywhere(holds: Expr, loops: Sequence[Counter]) -> Expr:
    """Whether a condition holds at every step of `loops`, which are not empty."""
    varying = tuple(loop for loop in loops if loop in holds.free)
    if not varying:
        return holds
    so_far = Variable("", (), TRUTH, 0, 1)
    return shared(Reduction("", (TRUE, both(so_far, holds)), TRUTH, 0, 1, varying, (so_far,)))
