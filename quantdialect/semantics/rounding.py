"""The nine rounding modes, exact for every float."""

from xdsl.dialects import math
from xdsl.ir import SSAValue

from quantdialect.builder.scalars import ScalarEmitter
from quantdialect.params.rounding import Rounding

_NATIVE = {
    Rounding.NEAREST_EVEN: math.RoundEvenOp,
    Rounding.NEAREST_AWAY: math.RoundOp,
    Rounding.TOWARD_ZERO: math.TruncOp,
    Rounding.UP: math.CeilOp,
    Rounding.DOWN: math.FloorOp,
}
_TIE_BREAKER = {
    Rounding.NEAREST_TOWARD_ZERO: Rounding.TOWARD_ZERO,
    Rounding.NEAREST_UP: Rounding.UP,
    Rounding.NEAREST_DOWN: Rounding.DOWN,
}


def round_to_whole(emit: ScalarEmitter, x: SSAValue, mode: Rounding) -> SSAValue:
    if mode in _NATIVE:
        return emit.apply(_NATIVE[mode], x)
    if mode == Rounding.AWAY:
        return emit.apply(math.CopySignOp, emit.apply(math.CeilOp, emit.apply(math.AbsFOp, x)), x)
    # `x - nearest` is exact, where the usual `floor(x + 0.5)` sends 0.49999997 to 1.
    nearest = emit.apply(math.RoundEvenOp, x)
    is_tie = emit.compare("oeq", emit.apply(math.AbsFOp, emit.sub(x, nearest)), 0.5)
    return emit.select(is_tie, round_to_whole(emit, x, _TIE_BREAKER[mode]), nearest)
