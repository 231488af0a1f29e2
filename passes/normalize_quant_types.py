"""`normalize-quant-types`."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute
from xdsl.passes import ModulePass

from quantdialect.builder.editing import retype, retype_signature
from quantdialect.builder.shapes import element_of, is_tensor, with_element
from quantdialect.builder.values import defined_values
from quantdialect.dialect import UniformQuantizedSubChannelType
from quantdialect.dialect.uniform import uniform_type


@dataclass(frozen=True)
class NormalizeQuantTypesPass(ModulePass):
    """Rewrite sub-channel types as per-axis or per-tensor types where they mean the same."""

    name = "normalize-quant-types"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in op.walk():
            retype_signature(inner, _simplest)
            for value in list(defined_values(inner)):
                if (simplest := _simplest(value.type)) is not value.type:
                    retype(value, simplest)


def _simplest(type: Attribute) -> Attribute:
    blocked = element_of(type)
    if not is_tensor(type) or not isinstance(blocked, UniformQuantizedSubChannelType):
        return type
    axes = [axis for axis, count in enumerate(blocked.parameter_shape) if count > 1]
    if len(axes) > 1 or (axes and blocked.block_sizes.get(axes[0]) != 1):
        return type
    parameters = blocked.scale_array.ravel(), blocked.zero_point_array.ravel()
    axis = axes[0] if axes else None
    return with_element(
        type, uniform_type(blocked.storage, blocked.expressed_type, *parameters, axis)
    )
