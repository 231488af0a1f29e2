"""The nine rounding modes, exact for every float and for every quotient of integers."""

import numpy as np
from xdsl.dialects import arith, math
from xdsl.ir import SSAValue

from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.builder.scalars import ScalarEmitter
from quantdialect.params.floats import are_powers_of_two
from quantdialect.params.rounding import Rounding
from quantdialect.support.arrays import Array

_NATIVE = {
    Rounding.NEAREST_EVEN: math.RoundEvenOp,
    Rounding.NEAREST_AWAY: math.RoundOp,
    Rounding.UP: math.CeilOp,
    Rounding.DOWN: math.FloorOp,
}
_OF_THE_MAGNITUDE = {
    Rounding.AWAY: Rounding.UP,
    Rounding.NEAREST_TOWARD_ZERO: Rounding.NEAREST_DOWN,
}


def round_to_whole(emit: ScalarEmitter, x: SSAValue, mode: Rounding) -> SSAValue:
    if mode in _NATIVE:
        return emit.apply(_NATIVE[mode], x)
    if mode == Rounding.TOWARD_ZERO:
        # Not `math.trunc`, which IREE cannot link for a generic processor.
        up, down = emit.apply(math.CeilOp, x), emit.apply(math.FloorOp, x)
        return emit.select(emit.compare("olt", x, 0), up, down)
    if mode in _OF_THE_MAGNITUDE:
        magnitude = round_to_whole(emit, emit.apply(math.AbsFOp, x), _OF_THE_MAGNITUDE[mode])
        return emit.apply(math.CopySignOp, magnitude, x)
    # `x - even` is exact, where the usual `floor(x + 0.5)` sends 0.49999997 to 1.
    even, direction = emit.apply(math.RoundEvenOp, x), 1 if mode == Rounding.NEAREST_UP else -1
    went_the_other_way = emit.compare("oeq", emit.sub(x, even), direction / 2)
    return emit.select(went_the_other_way, emit.add(even, direction), even)


def round_quotient(emit: FormulaEmitter, x: SSAValue, divisor: Array, mode: Rounding) -> SSAValue:
    """Rounds `x / divisor`, for a table of positive integers that can be added to `x`."""
    if (divisor == 1).all():
        return x

    def floor(dividend: SSAValue) -> SSAValue:
        if are_powers_of_two(divisor):
            return emit.shift_right(dividend, emit.table(np.frexp(divisor)[1] - 1, x.type))
        return emit.apply(arith.FloorDivSIOp, dividend, emit.table(divisor, x.type))

    # What is added before the floor, for a quotient in doubt to go down or up.
    down, up = ((divisor - 1) // 2, divisor // 2) if mode.is_nearest else (0 * divisor, divisor - 1)
    match mode:
        case Rounding.NEAREST_DOWN | Rounding.DOWN:
            bias = emit.table(down, x.type)
        case Rounding.NEAREST_UP | Rounding.UP:
            bias = emit.table(up, x.type)
        case Rounding.NEAREST_EVEN:
            is_odd = emit.bit_and(floor(x), emit.table(up - down, x.type))
            bias = emit.add(is_odd, emit.table(down, x.type))
        case _:
            sides = (down, up) if mode in (Rounding.NEAREST_AWAY, Rounding.AWAY) else (up, down)
            below, above = (emit.table(side, x.type) for side in sides)
            bias = emit.select(emit.compare("slt", x, 0), below, above)
    return floor(x if mode == Rounding.DOWN else emit.add(x, bias))
