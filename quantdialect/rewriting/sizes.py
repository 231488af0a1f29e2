"""Taking a size from an earlier tensor."""

from xdsl.dialects import tensor
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import is_unranked
from quantdialect.builder.values import constant_value


def measure_further_up(op: tensor.DimOp) -> SSAValue | None:
    """The same size, from an earlier tensor, so that this one is not computed just for it."""
    if (axis := constant_value(op.index)) is None or is_unranked(op.source.type):
        return None
    emit = Emitter.before(op)
    return emit.index(emit.size(op.source, int(axis)))
