"""
Sums of integers that do not wrap. As in ONNX Runtime, a result that does not fit its type is the
nearest number that does.
"""

import math
from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute, SSAValue

from quantdialect.builder.arithmetic import magnitude
from quantdialect.builder.broadcasting import broadcasting
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.movement import static_size
from quantdialect.builder.reductions import Accumulator, reduce, value_range
from quantdialect.frontends.onnx.node import Node

_HALF = 32
_LOW_HALF = (1 << _HALF) - 1


def _halves(node: Node, axes: Sequence[int], of_magnitudes: bool = False) -> list[SSAValue]:
    """The sums of the terms' high and low 32 bits, which are exact for up to 2^31 terms."""

    def term(emit: Emitter, x: SSAValue) -> SSAValue:
        x = emit.convert(x, i64, node.is_signed)
        return magnitude(emit, x, node.is_signed) if of_magnitudes else x

    def add_high(emit: Emitter, x: SSAValue, total: SSAValue) -> SSAValue:
        is_signed = node.is_signed and not of_magnitudes
        return emit.add(total, emit.shift_right(term(emit, x), _HALF, is_signed))

    def add_low(emit: Emitter, x: SSAValue, total: SSAValue) -> SSAValue:
        return emit.add(total, emit.bit_and(term(emit, x), _LOW_HALF))

    sums = Accumulator(i64, 0, add_high), Accumulator(i64, 0, add_low)
    return [reduce(node.emit, node.input(0), axes, half).value for half in sums]


def _carried(emit: Emitter, high: SSAValue, low: SSAValue) -> tuple[SSAValue, SSAValue]:
    return emit.add(high, emit.shift_right(low, _HALF)), emit.bit_and(low, _LOW_HALF)


def integer_sum(node: Node, axes: Sequence[int], of_magnitudes: bool = False) -> SSAValue:
    element, is_signed = node.element(), node.is_signed
    lowest, highest = map(int, value_range(element, is_signed))

    def body(emit: Emitter, high: SSAValue, low: SSAValue) -> SSAValue:
        high, low = _carried(emit, high, low)
        total = emit.add(emit.shift_left(high, _HALF), low)
        total = emit.min(emit.max(total, lowest, is_signed), highest, is_signed)
        total = emit.select(emit.compare("sgt", high, highest >> _HALF), highest, total)
        total = emit.select(emit.compare("slt", high, lowest >> _HALF), lowest, total)
        return emit.convert(total, element)

    return broadcasting(node.emit, body, *_halves(node, axes, of_magnitudes), element=element)


def integer_mean(node: Node, axes: Sequence[int]) -> SSAValue:
    """A long division, rounded towards zero."""
    element = node.element()
    count = max(math.prod(static_size(node.shape()[axis]) for axis in axes), 1)

    def body(emit: Emitter, high: SSAValue, low: SSAValue) -> SSAValue:
        high, low = _carried(emit, high, low)
        upper = emit.apply(arith.FloorDivSIOp, high, count)
        rest = emit.add(emit.shift_left(emit.sub(high, emit.mul(upper, count)), _HALF), low)
        rest = emit.select(emit.compare("slt", high, 0), emit.add(rest, count - 1), rest)
        return emit.convert(emit.add(emit.shift_left(upper, _HALF), emit.div(rest, count)), element)

    return broadcasting(node.emit, body, *_halves(node, axes), element=element)


def nearest_integer(
    emit: Emitter, real: SSAValue, element: Attribute, is_signed: bool, exact: SSAValue | None
) -> SSAValue:
    """Turns an f64 into an integer. One that fits gives `exact`, or else its whole part."""
    lowest, highest = value_range(element, is_signed)
    is_above, is_below = emit.compare("oge", real, highest), emit.compare("ole", real, lowest)
    if exact is None:
        # Converting a number that does not fit would be poison.
        inside = emit.select(is_above, 0, emit.clamp(real, lowest, highest))
        exact = emit.convert(inside, element, is_signed)
    return emit.select(is_above, highest, emit.select(is_below, lowest, exact))
