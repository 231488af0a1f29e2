"""Elementwise ops on tensors whose shapes broadcast as NumPy's do."""

from collections.abc import Callable, Sequence

from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineExpr

from quantdialect.builder.emitter import Body, Emitter, Indexed, Size, static_shape
from quantdialect.builder.shapes import DYNAMIC, broadcast_shape, element_of

Indices = list[int | AffineExpr]


def broadcast_sizes(*shapes: Sequence[Size]) -> tuple[list[Size], list[Indices]]:
    """The common sizes, and how each shape is indexed. A dynamic size is never stretched."""
    sizes: list[Size] = list(broadcast_shape(*map(static_shape, shapes)))
    rank = len(sizes)
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            if sizes[axis] == DYNAMIC and size != 1:
                sizes[axis] = size
    return sizes, [
        [
            AffineConstantExpr(0) if size == 1 and sizes[axis] != 1 else axis
            for axis, size in enumerate(shape, rank - len(shape))
        ]
        for shape in shapes
    ]


def broadcasting(
    emit: Emitter, body: Body, *values: SSAValue, element: Attribute | None = None
) -> SSAValue:
    """Applies `body` to one element of each value. `element` defaults to that of the first."""
    sizes, indices = broadcast_sizes(*map(emit.sizes, values))
    element = element or element_of(values[0].type)
    return emit.map(sizes, element, body, *map(Indexed, values, indices))


def broadcast_to(emit: Emitter, value: SSAValue, sizes: Sequence[Size]) -> SSAValue:
    """Repeats `value` to the shape that its own and `sizes` broadcast to."""
    own = emit.sizes(value)
    common, (indices, _) = broadcast_sizes(own, sizes)
    if common == own:
        return value
    return emit.map(common, element_of(value.type), _unchanged, Indexed(value, indices))


def converted(
    emit: Emitter, value: SSAValue, element: Attribute, is_signed: bool = True
) -> SSAValue:
    """The same numbers in another type. `is_signed` describes whichever side is an integer."""
    if element_of(value.type) == element:
        return value
    return mapped(emit, value, lambda emit, x: emit.convert(x, element, is_signed), element)


def mapped(
    emit: Emitter,
    value: SSAValue,
    body: Callable[[Emitter, SSAValue], SSAValue],
    element: Attribute | None = None,
) -> SSAValue:
    """Applies `body` to each element. `element` defaults to the value's own."""
    return emit.elementwise(value, element or element_of(value.type), body)


def _unchanged(_: Emitter, x: SSAValue) -> SSAValue:
    return x
