"""Putting a constant in the place of the ops that compute it."""

from xdsl.ir import SSAValue

from quantdialect.analysis.constants import computed_constant
from quantdialect.builder.editing import erase_unused
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of
from quantdialect.builder.values import constant_value


def folded(emit: Emitter, value: SSAValue) -> SSAValue:
    """A new tensor as a constant, if `computed_constant` can give it."""
    if constant_value(value) is not None or (values := computed_constant(value)) is None:
        return value
    constant = emit.tensor_constant(values, element_of(value.type))
    erase_unused([value])
    return constant
