"""Conversions between element types."""

from functools import partial

from xdsl.dialects.builtin import f8E8M0FNU, f32, f64, i1, i32
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.scalars import is_float_type
from quantdialect.frontends.onnx.node import Converter, Node, Result
from quantdialect.frontends.onnx.tensors import Computed, Tensor, element_type, is_unsigned
from quantdialect.params.floats import limits
from quantdialect.support.elements import bit_width, dtype_of


def _cast(node: Node, data_type: int) -> Result:
    if data_type == node.data_type(0):
        return node.tensor(0)
    target = element_type(data_type)
    if target == f8E8M0FNU:
        raise ValueError("a cast to FLOAT8E8M0 is not supported")
    is_tiny_float = is_float_type(target) and bit_width(target) <= 8
    saturates = is_tiny_float and (node.attribute("saturate", 1) or bit_width(target) < 8)

    def body(emit: Emitter, x: SSAValue) -> SSAValue:
        if target == i1:
            return emit.compare("une" if is_float_type(x.type) else "ne", x, 0)
        if saturates:
            largest = limits(dtype_of(target)).largest
            x = emit.convert(x, f64 if x.type == f64 else f32, node.is_signed)
            x = emit.min(emit.max(x, -largest), largest)
        if is_float_type(target) or not is_float_type(x.type):
            return emit.convert(x, target, node.is_signed)
        if bit_width(target) < 32:
            # Runtimes wrap what does not fit, where a direct conversion would be poison.
            return emit.convert(emit.convert(x, i32), target)
        return emit.convert(x, target, not is_unsigned(data_type))

    return Computed(node.emit.elementwise(node.input(0), target, body), data_type)


def _cast_like(node: Node) -> list[Tensor]:
    return node.on(node.tensor(0)).evaluate(partial(_cast, data_type=node.data_type(1)))


CONVERTERS: dict[str, Converter] = {
    "Cast": lambda node: _cast(node, node.attributes["to"]),
    "CastLike": _cast_like,
}
