"""A loop needs a rank."""

from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import is_unranked
from quantdialect.rewriting.casts import with_known_rank


def ranked(emit: Emitter, value: SSAValue) -> SSAValue:
    value = with_known_rank(emit, value)
    if is_unranked(value.type):
        raise ValueError(
            f"its input {value.type} is unranked, and the rank does not follow from its "
            "producer; give it one with tensor.cast"
        )
    return value
