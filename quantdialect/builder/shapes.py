"""One view of scalar, ranked and unranked types."""

from collections.abc import Sequence
from typing import cast

from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType, UnrankedTensorType
from xdsl.ir import Attribute
from xdsl.traits import OpTrait

DYNAMIC = DYNAMIC_INDEX
Shape = tuple[int, ...]


class KeepsShape(OpTrait):
    """The op's result has the shape of its first operand."""


def is_tensor(type: Attribute) -> bool:
    # These classes are final, and `isinstance` on xDSL's abstract classes is slow.
    return type.__class__ is TensorType or type.__class__ is UnrankedTensorType


def is_unranked(type: Attribute) -> bool:
    return type.__class__ is UnrankedTensorType


def element_of(type: Attribute) -> Attribute:
    return cast(TensorType, type).element_type if is_tensor(type) else type


def shape_of(type: Attribute) -> Shape:
    """The sizes of a ranked tensor, or () for a scalar."""
    if is_unranked(type):
        raise ValueError(f"{type} is unranked")
    return cast(TensorType, type).get_shape() if is_tensor(type) else ()


def is_static(type: Attribute) -> bool:
    return not is_unranked(type) and DYNAMIC not in shape_of(type)


def with_element(type: Attribute, element: Attribute) -> Attribute:
    if is_unranked(type):
        return UnrankedTensorType(element)
    if is_tensor(type):
        ranked = cast(TensorType, type)
        return TensorType(element, ranked.shape, ranked.encoding)
    return element


def have_same_shape(a: Attribute, b: Attribute) -> bool:
    if is_unranked(a) or is_unranked(b):
        return is_unranked(a) and is_unranked(b)
    return is_tensor(a) == is_tensor(b) and shape_of(a) == shape_of(b)


def merge_shapes(a: Sequence[int], b: Sequence[int]) -> Shape | None:
    """The shape that has the static sizes of both, or None if they conflict."""
    if len(a) != len(b) or any(x != y and DYNAMIC not in (x, y) for x, y in zip(a, b, strict=True)):
        return None
    return tuple(map(max, a, b))


def broadcast_shape(*shapes: Sequence[int]) -> Shape:
    """Joins shapes by NumPy's rule, where a dynamic size is never stretched."""
    rank = max(map(len, shapes))
    result = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            if size != 1 and result[axis] in (1, DYNAMIC):
                result[axis] = size
            elif size not in (1, DYNAMIC, result[axis]):
                listed = " and ".join(map(format_shape, shapes))
                raise ValueError(f"shapes {listed} do not broadcast")
    return tuple(result)


def without_unit_axes(shape: Sequence[int], declared: Sequence[int]) -> list[int]:
    """The shape of a slice whose type drops some axes of size 1."""
    kept, spare = list[int](), len(shape) - len(declared)
    for size in shape:
        if size == 1 and spare and list(declared[len(kept) : len(kept) + 1]) != [1]:
            spare -= 1
        else:
            kept.append(size)
    return kept


def format_shape(shape: Sequence[int]) -> str:
    return f"[{', '.join('?' if size == DYNAMIC else str(size) for size in shape)}]"
