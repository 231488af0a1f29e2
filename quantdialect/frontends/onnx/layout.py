"""Constants, and ops that only move elements."""

import math
from collections.abc import Sequence

import numpy as np
import onnx
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter, Size, dynamic_sizes, static_shape
from quantdialect.builder.shapes import DYNAMIC, shape_of
from quantdialect.frontends.onnx.node import Converter, Node, read_tensor, tensor_type
from quantdialect.support.elements import Array


def _constant(node: Node) -> Array:
    name = node.proto.attribute[0].name
    if name == "value":
        return read_tensor(node.attribute(name, onnx.TensorProto()), node.graph.folder)
    if not name.startswith(("value_float", "value_int")):
        raise ValueError(f"'{name}' is not supported")
    return np.array(node.attribute(name, 0), np.float32 if "float" in name else np.int64)


def _identity(node: Node) -> SSAValue | Array:
    return node.input(0) if (constant := node.constant(0)) is None else constant


def _transpose(node: Node) -> SSAValue | Array:
    value = node.input(0)
    order = node.attribute("perm", list(reversed(range(len(shape_of(value.type))))))
    constant = node.constant(0)
    return node.emit.transpose(value, order) if constant is None else constant.transpose(order)


def _flatten(node: Node) -> SSAValue | Array:
    sizes, axis = node.emit.sizes(node.input(0)), node.attribute("axis", 1)
    return _reshaped(node, sizes, [node.emit.size_product(s) for s in (sizes[:axis], sizes[axis:])])


def _reshape(node: Node) -> SSAValue | Array:
    before = node.emit.sizes(node.input(0))
    if (shape := node.constant(1)) is None:
        declared = shape_of(tensor_type(node.graph.types[node.proto.output[0]]))
        if declared.count(DYNAMIC) > 1:
            raise ValueError("its shape is only known at run time")
        stated: list[Size] = [-1 if size == DYNAMIC else size for size in declared]
    else:
        copies = not node.attribute("allowzero", 0)
        stated = [before[i] if s == 0 and copies else s for i, s in enumerate(shape.tolist())]
    others = [size for size in stated if size != -1]
    after = [_quotient(node.emit, before, others) if size == -1 else size for size in stated]
    return _reshaped(node, before, after)


def _quotient(emit: Emitter, sizes: Sequence[Size], divisors: Sequence[Size]) -> Size:
    common = math.gcd(_static_product(sizes), _static_product(divisors)) or 1
    above, below = (
        emit.size_product(
            [_static_product(own) // common, *(s for s in dynamic_sizes(own) if s not in other)]
        )
        for own, other in ((sizes, divisors), (divisors, sizes))
    )
    if below == 1:
        return above
    if isinstance(above, int) and isinstance(below, int):
        raise ValueError(f"no size for -1 makes a tensor of shape {static_shape(sizes)}")
    return emit.div(emit.index(above), below)


def _static_product(sizes: Sequence[Size]) -> int:
    return math.prod(size for size in sizes if isinstance(size, int))


def _reshaped(node: Node, before: Sequence[Size], after: Sequence[Size]) -> SSAValue | Array:
    if (constant := node.constant(0)) is not None:
        return constant.reshape(static_shape(after))
    emit, value = node.emit, node.input(0)
    if not (before and after):
        value = emit.as_shape(value, [1] * len(before))
        return emit.expand(value, [after]) if after else emit.collapse(value, [])
    # The leading axes that stay, such as the batch, take no part.
    kept = 0
    while kept < min(len(before), len(after)) - 1 and before[kept] == after[kept]:
        kept += 1
    value = emit.collapse(value, [1] * kept + [len(before) - kept])
    *leading, flat = shape_of(value.type)
    needed = DYNAMIC if dynamic_sizes(after[kept:]) else _static_product(after[kept:])
    if flat != needed and DYNAMIC not in (flat, needed):
        raise ValueError(f"shape {static_shape(before)} cannot become {static_shape(after)}")
    value = emit.as_shape(value, [*leading, needed])
    return emit.expand(value, [*([size] for size in after[:kept]), after[kept:]])


CONVERTERS: dict[str, Converter] = {
    "Constant": _constant,
    "Identity": _identity,
    "Transpose": _transpose,
    "Flatten": _flatten,
    "Reshape": _reshape,
}
