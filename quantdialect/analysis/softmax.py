"""
Recognizing exp(x) / sum(exp(x)), however it is split over loops. The maximum of x may be taken off
first, and a product with the sum's reciprocal may stand for the division.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from xdsl.dialects import arith, math, tensor
from xdsl.ir import Attribute, Operation, SSAValue

from quantdialect.analysis.constants import splat_of
from quantdialect.analysis.mismatch import Mismatch, having_matched
from quantdialect.analysis.reductions import Extremum, Sum, picks_greater, reduction_of
from quantdialect.builder.shapes import element_of, is_tensor, is_unranked, shape_of
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import defining_op
from quantdialect.params.floats import F16, limits

_ALMOST = "it is almost a softmax, but"
_REDUCED = -1

Axes = tuple[int | None, ...]
"""Axes of the result. `~n` stands for loop `n` of a reduction, and `_REDUCED` for any such."""


class _Use(NamedTuple):
    """A value as the result sees it."""

    value: SSAValue
    axes: Axes
    """The result's axis that indexes each axis of a tensor, or None for one of size 1."""
    arguments: Mapping[SSAValue, "_Use"]
    """What the loop's arguments are, if the value is a scalar in a loop."""


class Softmax(NamedTuple):
    input: SSAValue
    axes: tuple[int, ...]
    ops: frozenset[Operation]
    """The ops on tensors that compute it."""


def softmax_of(result: SSAValue) -> Softmax:
    """Reads the softmax that makes `result`. Raises a `Mismatch` that says where it differs."""
    if not is_tensor(result.type) or is_unranked(result.type):
        raise Mismatch
    matcher = _Matcher(element_of(result.type))
    with having_matched(matcher.ops):
        whole = _tensor(result, tuple(range(len(shape_of(result.type)))))
        powers, total = matcher.quotient(whole)
        exponent = matcher.computation(powers, math.ExpOp)
        if exponent is None:
            matcher.ops.clear()
            raise Mismatch
        summed = matcher.reduced(total, Sum)
        axes = tuple(axis for axis, each in enumerate(summed.axes) if each == _REDUCED)
        if not axes:
            raise Mismatch(f"{_ALMOST} it sums along no axis of its exponentials")
        along = tuple(_REDUCED if n in axes else each for n, each in enumerate(whole.axes))
        if (summed.value, summed.axes, powers.axes) != (powers.value, along, whole.axes):
            raise Mismatch(f"{_ALMOST} its sum is not that of its exponentials")
        x = matcher.unshifted(exponent[0], along)
        if x.axes != whole.axes or not is_tensor(x.value.type):
            raise Mismatch(f"{_ALMOST} its exponent is not one tensor of the result's shape")
    return Softmax(x.value, axes, frozenset(matcher.ops))


def is_softmax(result: SSAValue) -> bool:
    try:
        softmax_of(result)
    except Mismatch:
        return False
    return True


def _tensor(value: SSAValue, axes: Axes) -> _Use:
    sizes = shape_of(value.type)
    pairs = zip(axes, sizes, strict=True)
    return _Use(
        value, tuple(axis if n != 1 or _is_reduced(axis) else None for axis, n in pairs), {}
    )


def _is_reduced(axis: int | None) -> bool:
    return axis is not None and axis < 0


def _operand(loop: Structured, number: int, axes: Axes) -> _Use:
    """Gives an operand of a loop whose result has those `axes`."""
    of_loop = dict(zip(loop.loops_of(-1), axes, strict=True))
    value, loops = loop.op.operands[number], loop.loops_of(number)
    sizes = (*shape_of(value.type), *shape_of(loop.outputs[0].type))
    if any(
        n is None and size != 1 for n, size in zip(loops + loop.loops_of(-1), sizes, strict=True)
    ):
        raise Mismatch("it indexes a tensor by an expression")
    return _tensor(value, tuple(None if n is None else of_loop.get(n, ~n) for n in loops))


def _is_start(value: SSAValue, kind: type[Sum | Extremum]) -> bool:
    """Whether `value` changes no such reduction."""
    start = splat_of(value)
    if start is None:
        return False
    return float(start) == 0 if kind is Sum else float(start) <= -limits(F16).largest


class _Matcher:
    def __init__(self, element: Attribute):
        self.ops: set[Operation] = set()
        self._element = element

    def computation(self, use: _Use, kind: type[Operation] | None = None) -> list[_Use] | None:
        """Finds the operands of the op that computes each element: one of `kind`, or a maximum."""
        outer = self._source(use)
        use = self._source(self._inside(outer) or outer)
        op = defining_op(use.value)
        if op is None or not (isinstance(op, kind) if kind else picks_greater(op)):
            return None
        owner = op if is_tensor(use.value.type) else op.parent_op()
        self.ops.update([owner] if owner else [])
        return [self._source(use._replace(value=operand)) for operand in op.operands[-2:]]

    def quotient(self, use: _Use) -> list[_Use]:
        """Reads the `a` and `b` of `a / b`, or of `a` times the reciprocal of `b`."""
        if operands := self.computation(use, arith.DivfOp):
            return operands
        factors = self.computation(use, arith.MulfOp) or []
        for factor, other in zip(factors, reversed(factors), strict=True):
            one, divisor = self.computation(other, arith.DivfOp) or (None, None)
            if one and divisor and splat_of(one.value) == 1:
                return [factor, divisor]
        self.ops.clear()
        raise Mismatch

    def unshifted(self, exponent: _Use, along: Axes) -> _Use:
        """Reads the `x` of `x - max(x)`. Any other exponent is the softmax's input itself."""
        matched = {*self.ops}
        if difference := self.computation(exponent, arith.SubfOp):
            x, largest = difference
            with suppress(Mismatch):
                maximized = self.reduced(largest, Extremum)
                if (maximized.value, maximized.axes) == (x.value, along):
                    return x
        self.ops &= matched
        return exponent

    def reduced(self, use: _Use, kind: type[Sum | Extremum]) -> _Use:
        """Finds what `use` is the sum or the maximum of."""
        if kind is Extremum and (sides := self.computation(use)):
            # JAX takes the maximum with -infinity once more.
            others = [side for side in sides if not _is_start(side.value, kind)]
            if len(others) == 1:
                return self.reduced(others[0], kind)
        found = reduction_of(defining_op(use.value))
        if not isinstance(found, kind) or (isinstance(found, Extremum) and not found.is_maximum):
            raise Mismatch(f"{_ALMOST} it does not divide by a plain sum")
        if not _is_start(found.loop.outputs[0], kind):
            raise Mismatch(f"{_ALMOST} its sum does not start from 0")
        self.ops.add(found.loop.op)
        source = self._source(_operand(found.loop, found.input, use.axes))
        # A loop that indexes no axis repeats elements, and one that indexes two skips some.
        lengths = found.loop.sizes
        if any(source.axes.count(~n) != 1 for n in found.loop.reductions if lengths[n] != 1):
            raise Mismatch(f"{_ALMOST} its sum does not take each exponential once")
        return source._replace(axes=tuple(_REDUCED if _is_reduced(a) else a for a in source.axes))

    def _inside(self, use: _Use) -> _Use | None:
        """Finds the scalar that an elementwise loop yields."""
        op = defining_op(use.value)
        loop = Structured.of(op) if op and len(op.results) == 1 else None
        if loop is None or loop.reductions:
            return None
        used = [(n, argument) for n, argument in enumerate(loop.body.args) if argument.first_use]
        return _Use(loop.yielded[0], (), {arg: _operand(loop, n, use.axes) for n, arg in used})

    def _source(self, use: _Use) -> _Use:
        """Looks through arguments, conversions, copies and axes of size 1."""
        if use.value in use.arguments:
            return self._source(use.arguments[use.value])
        op = defining_op(use.value)
        is_narrowing = (
            isinstance(op, arith.TruncFOp) and element_of(use.value.type) == self._element
        )
        if op is not None and (isinstance(op, arith.ExtFOp) or is_narrowing):
            return self._source(use._replace(value=op.operands[0]))
        if isinstance(op, tensor.ExpandShapeOp | tensor.CollapseShapeOp):
            before, after = shape_of(op.src.type), shape_of(use.value.type)
            if [size for size in before if size != 1] == [size for size in after if size != 1]:
                kept = (axis for axis, size in zip(use.axes, after, strict=True) if size != 1)
                return self._source(
                    _tensor(op.src, tuple(None if n == 1 else next(kept) for n in before))
                )
        inner = self._inside(use)
        if inner is not None and is_tensor((source := self._source(inner)).value.type):
            return source
        return use
