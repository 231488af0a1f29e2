"""Constants and shapes, and ops that rearrange, join or repeat whole tensors."""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.dialects import cf, tensor
from xdsl.dialects.builtin import i1, i64
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import SSAValue

from quantdialect.builder.axes import permute, split, squeeze, tile
from quantdialect.builder.broadcasting import broadcast_to
from quantdialect.builder.emitter import (
    Emitter,
    Size,
    dynamic_sizes,
    reassociation_of,
    static_shape,
)
from quantdialect.builder.movement import (
    DynamicSizeError,
    concatenate,
    regrouped,
    reshape,
    static_size,
)
from quantdialect.builder.reductions import with_unit_axes
from quantdialect.builder.shapes import DYNAMIC, format_shape, is_unranked, shape_of
from quantdialect.frontends.onnx.indexing import cut
from quantdialect.frontends.onnx.node import Converter, Node, Result
from quantdialect.frontends.onnx.tensors import (
    Constant,
    Repeated,
    SizeTensor,
    Tensor,
    TensorSequence,
    element_type,
)
from quantdialect.support.arrays import Array
from quantdialect.support.elements import dtype_of
from quantdialect.support.limits import MAX_ELEMENTS, MAX_SPLAT_ELEMENTS
from quantdialect.support.polynomials import Formula, product

_RANGE_INPUTS = ("start", "limit", "delta")


def _constant(node: Node) -> Result:
    if len(node.attributes) != 1:
        raise ValueError("it must have one attribute")
    ((name, value),) = node.attributes.items()
    if isinstance(value, Tensor):
        return value
    if name not in ("value_float", "value_floats", "value_int", "value_ints"):
        raise ValueError(f"'{name}' is not supported")
    return np.array(value, np.float32 if "float" in name else np.int64)


def _sizes(node: Node, number: int, what: str) -> list[Formula]:
    sizes = node.formulas(number, what)
    listed = f"[{', '.join(map(node.sizes.text, sizes))}]"
    complaint = f"its input '{what}' is {listed}, which is negative or too large"
    if math.prod(size for size in sizes if isinstance(size, int)) > MAX_SPLAT_ELEMENTS:
        raise ValueError(complaint)
    for size in sizes:
        node.sizes.require_at_most(0, size, complaint)
    return sizes


def _constant_of_shape(node: Node) -> Result:
    value = node.attribute("value", Constant(np.zeros((), np.float32)))
    sizes = [*map(node.sizes.size, _sizes(node, 0, "shape"))]
    if not dynamic_sizes(sizes):
        return np.broadcast_to(value.array().reshape(()), static_shape(sizes))
    number = value.signless_array().reshape(()).item()
    once = np.broadcast_to(
        value.array().reshape(()), [1 if n == DYNAMIC else n for n in static_shape(sizes)]
    )
    return Repeated(node.emit.filled(sizes, number, value.element), Constant(once))


def _lengths(node: Node) -> list[Formula]:
    axes = range(node.rank)[node.attribute("start", 0) : node.attribute("end", node.rank)]
    return [*map(node.length, axes)]


def _shape(node: Node) -> Tensor:
    return node.size_tensor(sizes := _lengths(node), [len(sizes)])


def _range(node: Node) -> Result:
    if any(isinstance(each, SizeTensor) for each in node.inputs):
        return _range_of_sizes(node)
    start, limit, step = (
        node.known(number, what).reshape(()) for number, what in enumerate(_RANGE_INPUTS)
    )
    if step == 0:
        raise ValueError("its step is 0")
    span, is_whole = limit.item() - start.item(), start.dtype.kind == "i"
    count = max(-(-span // step.item()) if is_whole else math.ceil(span / step.item()), 0)
    if count > MAX_ELEMENTS:
        raise ValueError(f"it has {count} elements, and a constant may have {MAX_ELEMENTS}")
    wide = np.int64 if is_whole else np.float64
    values: Array = start.item() + np.arange(int(count), dtype=wide) * step.item()
    return values.astype(start.dtype)


def _range_of_sizes(node: Node) -> SSAValue:
    if any((values := node.constant(n)) is not None and (values % 1).any() for n in range(3)):
        raise ValueError("it counts in fractions")
    (start,), (limit,), (step,) = map(node.formulas, range(3), _RANGE_INPUTS)
    if not isinstance(step, int) or step == 0:
        raise ValueError("its step is 0, or a dynamic size")
    span = node.sizes.maximum(limit - start if step > 0 else start - limit, 0)
    count = node.sizes.size(node.sizes.quotient(span + abs(step) - 1, abs(step)))

    def body(emit: Emitter) -> SSAValue:
        number = emit.loop_index(0) if step == 1 else emit.mul(emit.loop_index(0), step)
        number = number if start == 0 else emit.add(number, node.sizes.size(start))
        return emit.convert(emit.convert(number, i64), node.element())

    return node.emit.map([count], node.element(), body)


def _identity_matrix(node: Node) -> Array:
    if node.rank != 2:
        raise ValueError("its input must be a matrix")
    rows, columns = map(static_size, node.shape())
    element = element_type(data_type := node.attribute("dtype", node.data_type(0)))
    ones = np.eye(rows, columns, node.attribute("k", 0), dtype_of(element))
    return Constant.of_signless(ones, data_type).array()


def _nonzero(node: Node) -> Array:
    if not node.rank:
        raise ValueError("the standard and ONNX Runtime give different shapes for a scalar")
    return np.argwhere(node.known(0, "X")).T.astype(np.int64)


def _transpose(node: Node) -> SSAValue:
    order = node.attribute("perm", list(reversed(range(node.rank))))
    return permute(node.emit, node.input(0), order)


def _flatten(node: Node) -> SSAValue:
    emit, value, axis = node.emit, node.input(0), node.attribute("axis", 1)
    sizes, axis = emit.sizes(value), axis if axis == node.rank else node.axis(axis)
    return reshape(emit, value, [emit.size_product(part) for part in (sizes[:axis], sizes[axis:])])


def _reshape(node: Node) -> SSAValue:
    before = node.emit.sizes(node.input(0))
    if isinstance(node.tensor(1), SizeTensor):
        return _reshape_to_sizes(node)
    if node.tensor(1).is_given_by_sizes:
        raise DynamicSizeError("its shape is computed in a way that has no formula")
    if not node.tensor(1).is_constant:
        return _reshape_as_declared(node, before)
    after: list[Size] = node.known(1, "shape").ravel().tolist()
    for axis, size in enumerate(after):
        if size == 0 and not node.attribute("allowzero", 0):
            after[axis] = before[node.axis(axis)]
    return reshape(node.emit, node.input(0), after, before)


def _reshape_to_sizes(node: Node) -> SSAValue:
    sizes, after = node.sizes, node.formulas(1, "shape")
    before, copies_zeros = [*map(node.length, range(node.rank))], not node.attribute("allowzero", 0)
    for axis, size in enumerate(after):
        if size == 0 and copies_zeros:
            after[axis] = before[node.axis(axis)]
        elif size != -1 and [size] != before[axis : axis + 1]:
            sizes.require_at_most(int(copies_zeros), size, "its shape has too small a size")
    if after.count(-1) > 1:
        raise ValueError("its shape has -1 twice")
    if -1 in after:
        after[after.index(-1)] = sizes.quotient(product(before), -product(after))
    sizes.require_equal(product(before), product(after), "its shape does not fit its input")
    if unmerged := _transposed_unmerged(node, after):
        return unmerged
    old, new = ([*map(sizes.size, shape)] for shape in (before, after))
    return regrouped(node.emit, node.emit.as_shape(node.input(0), static_shape(old)), old, new)


def _transposed_unmerged(node: Node, shape: Sequence[Formula]) -> SSAValue | None:
    """
    Makes one transposition of axes that are merged, transposed and split again, as PyTorch does
    with attention's keys. A scale for each head could not pass a merge with a dynamic batch.
    """
    transposition = node.input(0).owner
    if not isinstance(transposition, linalg.TransposeOp):
        return None
    if not isinstance(merge := transposition.operands[0].owner, tensor.CollapseShapeOp):
        return None
    groups = reassociation_of(merge)
    order = [axis for group in transposition.permutation.get_values() for axis in groups[group]]
    is_undone = [node.sizes.along(merge.src, a) for a in order] == [
        *map(node.sizes.simplified, shape)
    ]
    return node.emit.transpose(merge.src, order) if is_undone else None


def _reshape_as_declared(node: Node, before: Sequence[Size]) -> SSAValue:
    """Reshapes to the shape that the model declares, and refuses any other at run time."""
    emit, declared = node.emit, node.declared_type
    if declared is None or is_unranked(declared) or shape_of(declared).count(DYNAMIC) > 1:
        raise ValueError("its shape is only known at run time")
    shape = shape_of(declared)
    result = reshape(emit, node.input(0), [-1 if size == DYNAMIC else size for size in shape])
    asked = node.vector(1, len(shape))
    complaint = f"its shape input differs from the declared shape {format_shape(shape)}"
    is_met, has_wildcard = emit.constant(1, i1), emit.constant(0, i1)
    for axis, size in enumerate(emit.sizes(result)):
        wanted = emit.scalar(asked, emit.index(axis))
        if axis < len(before) and not node.attribute("allowzero", 0):
            copied = emit.convert(emit.index(before[axis]), i64)
            wanted = emit.select(emit.compare("eq", wanted, 0), copied, wanted)
        is_equal = emit.compare("eq", wanted, emit.convert(emit.index(size), i64))
        is_first_wildcard = emit.select(has_wildcard, 0, emit.compare("eq", wanted, -1))
        is_met = emit.bit_and(is_met, emit.bit_or(is_equal, is_first_wildcard))
        has_wildcard = emit.bit_or(has_wildcard, is_first_wildcard)
    emit.insert(cf.AssertOp(is_met, complaint))
    return result


def _squeeze(node: Node) -> SSAValue:
    return squeeze(node.emit, node.input(0), node.integers(1, "axes") or [])


def _unsqueeze(node: Node) -> SSAValue:
    axes = node.integers(1, "axes") or []
    return with_unit_axes(node.emit, node.input(0), node.axes(axes, node.rank + len(axes)))


def _expand(node: Node) -> Result:
    return expanded(node, _sizes(node, 1, "shape"))


def expanded(node: Node, sizes: Sequence[Formula]) -> Result:
    """Broadcasts the first input together with a shape."""
    for axis, asked in zip(reversed(range(node.rank)), reversed(sizes), strict=False):
        own = 1 if asked == 1 else node.length(axis)
        if own != 1 and not (isinstance(own, int) and isinstance(asked, int)):
            node.sizes.require_equal(own, asked, "its shape does not fit its input")
    shape = [*map(node.sizes.size, sizes)]
    # An axis that the input has already is left to it.
    for back, own in enumerate(reversed(node.shape()[-len(shape) :] if shape else ()), 1):
        if own == DYNAMIC and not isinstance(shape[-back], int):
            shape[-back] = 1
    if not (node.tensor(0).is_constant and dynamic_sizes(shape)):
        return broadcast_to(node.emit, node.input(0), shape)
    known = [size if isinstance(size, int) else 1 for size in shape]
    (once,) = node.on(node.tensor(0)).evaluate(lambda node: expanded(node, known))
    return Repeated(broadcast_to(node.emit, once.value(node.emit), shape), once)


def _tile(node: Node) -> SSAValue:
    return tile(node.emit, node.input(0), [*map(node.sizes.size, _sizes(node, 1, "repeats"))])


def _concat(node: Node) -> SSAValue:
    return concatenate(node.emit, node.all_inputs(), node.axis(node.attributes["axis"]))


def _parts(node: Node, lengths: Sequence[Formula]) -> list[SSAValue]:
    axis, known = _split_axis(node), [length for length in lengths if isinstance(length, int)]
    if len(known) == len(lengths) and node.shape()[axis] != DYNAMIC:
        return split(node.emit, node.input(0), axis, known)
    node.sizes.require_equal(sum(lengths), node.length(axis), "its parts do not make up the axis")
    for length in lengths:
        node.sizes.require_at_most(0, length, "a part has a negative length")
    return [cut(node, {axis: (sum(lengths[:n]), length, 1)}) for n, length in enumerate(lengths)]


def _split_axis(node: Node) -> int:
    return node.axis(node.attribute("axis", 0))


def _split(node: Node) -> list[SSAValue]:
    sizes, size, count = node.sizes, node.length(_split_axis(node)), node.output_count
    if (stated := node.attribute("num_outputs", count)) != count:
        raise ValueError(f"it has {count} outputs, but its num_outputs is {stated}")
    if lengths := node.lengths(1, "split"):
        return _parts(node, lengths)
    most = sizes.quotient(size + count - 1, count)
    even = [sizes.minimum(most, sizes.maximum(size - most * part, 0)) for part in range(count)]
    return _parts(node, even)


def _split_to_sequence(node: Node) -> Result:
    lengths, size = node.integers(1, "split") or [1], static_size(node.shape()[_split_axis(node)])
    if not node.has(1) or not node.shape(1):
        most = max(lengths[0], 1)
        lengths = [min(most, size - start) for start in range(0, size, most)]

    def parts(node: Node) -> list[SSAValue]:
        if node.has(1) or node.attribute("keepdims", 1):
            return _parts(node, lengths)
        return [squeeze(node.emit, part, [_split_axis(node)]) for part in _parts(node, lengths)]

    return TensorSequence(node.evaluate(parts))


def _items(node: Node) -> list[Tensor]:
    sequence = node.tensor(0)
    assert isinstance(sequence, TensorSequence)
    return sequence.items


def _sequence_at(node: Node) -> Result:
    items, position = _items(node), int(node.known(1, "position").item())
    if not -len(items) <= position < len(items):
        raise ValueError(f"a sequence of {len(items)} has no position {position}")
    return items[position]


def _concat_sequence(node: Node) -> Sequence[Result]:
    def stack(node: Node) -> SSAValue:
        axis = node.axis(node.attributes["axis"], node.rank + 1)
        slices = [with_unit_axes(node.emit, value, [axis]) for value in node.all_inputs()]
        return concatenate(node.emit, slices, axis)

    return node.on(*_items(node)).evaluate(stack if node.attribute("new_axis", 0) else _concat)


CONVERTERS: dict[str, Converter] = {
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Identity": lambda node: node.tensor(0),
    "Shape": _shape,
    "Size": lambda node: node.size_tensor([product(_lengths(node))], []),
    "Range": _range,
    "EyeLike": _identity_matrix,
    "NonZero": _nonzero,
    "Transpose": _transpose,
    "Flatten": _flatten,
    "Reshape": _reshape,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Expand": _expand,
    "Tile": _tile,
    "Concat": _concat,
    "Split": _split,
    "SplitToSequence": _split_to_sequence,
    "SequenceConstruct": lambda node: TensorSequence(list(filter(None, node.inputs))),
    "SequenceAt": _sequence_at,
    "ConcatFromSequence": _concat_sequence,
}
