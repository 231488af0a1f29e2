"""The nine rounding modes, exact for every float."""

from xdsl.dialects import math
from xdsl.ir import SSAValue

from quantdialect.builder.scalars import ScalarEmitter
from quantdialect.params.rounding import Rounding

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
