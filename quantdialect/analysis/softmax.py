"""Recognizing exp(x - max(x)) / sum(exp(x - max(x))), however it is split over loops."""

from collections.abc import Mapping
from typing import NamedTuple

from xdsl.dialects import arith, math, tensor
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineMap

from quantdialect.builder.shapes import element_of, is_tensor, shape_of
from quantdialect.builder.structured import Structured, plain_loop
from quantdialect.builder.values import defining_op
from quantdialect.params.floats import F16, limits
from quantdialect.passes.qnn_forming.linear import Forming, Unfusable
from quantdialect.passes.qnn_forming.reductions import input_number

_NO_SOFTMAX = "it is no softmax"
_MAXIMA = (arith.MaximumfOp, arith.MaxnumfOp)
_REDUCED = -1

Axes = tuple[int | None, ...]


class _Use(NamedTuple):
    """A value as the result sees it."""

    value: SSAValue
    axes: Axes
    """For each axis of a tensor, the result's axis that indexes it. None for one of size 1."""
    arguments: Mapping[SSAValue, "_Use"]
    """For a scalar in a loop, what the loop's arguments are."""


def softmax_input(result: SSAValue, forming: Forming) -> tuple[SSAValue, int]:
    """The tensor that `result` is the softmax of, and the axis."""
    if not is_tensor(result.type):
        raise Unfusable(_NO_SOFTMAX)
    matcher = _Matcher(forming, element_of(result.type))
    whole = _tensor(result, tuple(range(len(shape_of(result.type)))))
    powers, total = matcher.operands(whole, arith.DivfOp)
    (shifted,) = matcher.operands(powers, math.ExpOp)
    x, largest = matcher.operands(shifted, arith.SubfOp)
    summed, maximized = matcher.reduced(total, is_sum=True), matcher.reduced(largest, is_sum=False)
    if summed.axes.count(_REDUCED) != 1 or not x.axes == powers.axes == whole.axes:
        raise Unfusable(_NO_SOFTMAX)
    axis = summed.axes.index(_REDUCED)
    along = tuple(_REDUCED if number == axis else other for number, other in enumerate(whole.axes))
    if (summed.value, summed.axes, maximized.value, maximized.axes) != (
        powers.value,
        along,
        x.value,
        along,
    ):
        raise Unfusable(_NO_SOFTMAX)
    return x.value, axis


def _tensor(value: SSAValue, axes: Axes) -> _Use:
    sizes = shape_of(value.type)
    pairs = zip(axes, sizes, strict=True)
    return _Use(
        value, tuple(None if n == 1 and axis != _REDUCED else axis for axis, n in pairs), {}
    )


def _operand(loop: Structured, number: int, axes: Axes) -> _Use:
    """`axes` are those of the loop's result."""
    of_loop = dict(zip(map(plain_loop, loop.maps[-1].results), axes, strict=True))
    map_: AffineMap = loop.maps[number]
    value = loop.op.operands[number]
    loops = list(map(plain_loop, map_.results))
    if any(
        each is None and size != 1 for each, size in zip(loops, shape_of(value.type), strict=True)
    ):
        raise Unfusable(_NO_SOFTMAX)
    return _tensor(
        value, tuple(None if each is None else of_loop.get(each, _REDUCED) for each in loops)
    )


class _Matcher:
    def __init__(self, forming: Forming, element: Attribute):
        self._forming, self._element = forming, element

    def operands(self, use: _Use, kind: type[Operation]) -> list[_Use]:
        """Those of the op that computes each element, which must be of that kind."""
        op, operands = self._computation(use)
        if not isinstance(op, kind):
            raise Unfusable(_NO_SOFTMAX)
        return operands

    def reduced(self, use: _Use, is_sum: bool) -> _Use:
        """What `use` is the sum or the maximum of."""
        op = defining_op(use.value)
        loop = op and Structured.of(op)
        if not is_sum and not (loop and loop.reductions):
            # JAX takes the maximum with -infinity once more.
            op, operands = self._computation(use)
            others = [operand for operand in operands if not self._is_start(operand.value, is_sum)]
            if isinstance(op, _MAXIMA) and len(others) == 1:
                return self.reduced(others[0], is_sum)
        accumulation = loop.accumulation() if loop and loop.reductions else None
        if not loop or not accumulation or not self._is_start(loop.outputs[0], is_sum):
            raise Unfusable(_NO_SOFTMAX)
        combine, term = accumulation
        number = input_number(loop, term)
        if number is None or not isinstance(combine, arith.AddfOp if is_sum else _MAXIMA):
            raise Unfusable(_NO_SOFTMAX)
        return self._source(_operand(loop, number, use.axes))

    def _is_start(self, value: SSAValue, is_sum: bool) -> bool:
        try:
            start = self._forming.sum(value).scalar
        except Unfusable:
            return False
        return start is not None and (start == 0 if is_sum else start <= -limits(F16).largest)

    def _computation(self, use: _Use) -> tuple[Operation, list[_Use]]:
        use = self._source(self._inside(use := self._source(use)) or use)
        if (op := defining_op(use.value)) is None or not op.name.startswith(("arith.", "math.")):
            raise Unfusable(_NO_SOFTMAX)
        return op, [self._source(use._replace(value=operand)) for operand in op.operands]

    def _inside(self, use: _Use) -> _Use | None:
        """The scalar that an elementwise loop yields."""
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
