"""What a loop reduces: a sum, a sum of products, or a maximum or minimum."""

from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.dataflow import before_widening
from quantdialect.analysis.windows import sliding_axes
from quantdialect.builder.structured import Structured


@dataclass(frozen=True)
class Sum:
    """A loop that computes `out += x`."""

    loop: Structured
    input: int
    """The operand number of `x`."""


@dataclass(frozen=True)
class Extremum:
    """A loop that computes `out = max(out, x)`, or the minimum."""

    loop: Structured
    input: int
    """The operand number of `x`."""
    is_maximum: bool


@dataclass(frozen=True)
class Product:
    """
    A loop that computes `out += lhs * rhs`, with the role of each of its loops. A convolution's
    image is `lhs`, so its batch is `rows`, its groups are `batch`, and its filters `columns`.
    """

    loop: Structured
    lhs: int
    rhs: int
    batch: tuple[int, ...]
    """The result's loops that index an axis of both operands, in the result's order."""
    rows: tuple[int, ...]
    """The result's loops that index an axis of `lhs` alone."""
    columns: tuple[int, ...]
    """The result's loops that index an axis of `rhs` alone."""
    summed: tuple[int, ...]
    """The reduced loops that index an axis of both operands."""

    @property
    def is_matmul(self) -> bool:
        """Whether every loop has one of the four roles."""
        roles = len(self.batch + self.rows + self.columns + self.summed)
        return roles == self.loop.loops and not sliding_axes(self.loop, self.lhs)


def reduction_of(op: Operation | None) -> Product | Sum | Extremum | None:
    """Reads a float reduction from its body and maps. Widening a float counts for nothing."""
    loop = op and Structured.of(op)
    if loop is None or not loop.reductions or len(loop.outputs) != 1:
        return None
    combine, running = loop.yielded[0].owner, loop.body.args[-1]
    if not isinstance(combine, Operation):
        return None
    terms = [before_widening(term) for term in combine.operands[-2:] if term is not running]
    if len(terms) != 1 or len(combine.operands) < 2:
        return None
    input = _input_number(loop, terms[0])
    if (is_maximum := picks_greater(combine)) is not None:
        return None if input is None else Extremum(loop, input, is_maximum)
    if not isinstance(combine, arith.AddfOp):
        return None
    if input is not None:
        return Sum(loop, input)
    if not isinstance(multiply := terms[0].owner, arith.MulfOp):
        return None
    a, b = (_input_number(loop, before_widening(factor)) for factor in multiply.operands)
    return None if a is None or b is None or a == b else _product(loop, min(a, b), max(a, b))


def is_reduction(op: Operation) -> bool:
    """Whether the op is a loop that reduces, in whatever way."""
    loop = Structured.of(op)
    return loop is not None and bool(loop.reductions)


def picks_greater(op: Operation) -> bool | None:
    """Gives True for a maximum and False for a minimum, also if written as `cmpf` and `select`."""
    if isinstance(op, arith.MaximumfOp | arith.MaxnumfOp | arith.MinimumfOp | arith.MinnumfOp):
        return isinstance(op, arith.MaximumfOp | arith.MaxnumfOp)
    if not isinstance(op, arith.SelectOp) or not isinstance(test := op.cond.owner, arith.CmpfOp):
        return None
    relation = arith.CMPF_COMPARISON_OPERATIONS[test.predicate.value.data][1:]
    if {*test.operands} != {op.lhs, op.rhs} or relation not in ("gt", "ge", "lt", "le"):
        return None
    return relation.startswith("g") == (test.lhs is op.lhs)


def _input_number(loop: Structured, scalar: SSAValue) -> int | None:
    arguments: list[SSAValue] = list(loop.body.args[:-1])
    return arguments.index(scalar) if scalar in arguments else None


def _product(loop: Structured, lhs: int, rhs: int) -> Product:
    if sliding_axes(loop, rhs):
        lhs, rhs = rhs, lhs
    left, right = {*loop.loops_of(lhs)}, {*loop.loops_of(rhs)}
    results = [each for each in loop.loops_of(-1) if each is not None]
    return Product(
        loop,
        lhs,
        rhs,
        batch=tuple(each for each in results if each in left & right),
        rows=tuple(each for each in results if each in left - right),
        columns=tuple(each for each in results if each in right - left),
        summed=tuple(each for each in loop.reductions if each in left & right),
    )
