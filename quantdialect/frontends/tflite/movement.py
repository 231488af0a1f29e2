"""Ops that move codes, which keep their values even where the file changes the scale."""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from quantdialect.builder.axes import axes_of, axis_of, permute, split, squeeze, tile
from quantdialect.builder.movement import concatenate, reshape, sliced
from quantdialect.builder.scalars import Operand
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.dialect.binding import mark_arithmetic
from quantdialect.dialect.qnn import LookupOp
from quantdialect.dialect.qnn.base import UNCLAMPED
from quantdialect.dialect.uniform import UniformType
from quantdialect.frontends.tflite.elementwise import activated
from quantdialect.frontends.tflite.late_operands import (
    implied_permutation,
    implied_split_axis,
    late_expand_dims,
    late_pad,
    late_slice,
    late_strided_slice,
    require_sizes,
)
from quantdialect.frontends.tflite.node import (
    Converter,
    Node,
    bare,
    is_quantized,
    one_grid,
    stored_type,
)
from quantdialect.frontends.tflite.reader import check_shape
from quantdialect.semantics.runtimes.tflite_fixed_point import away, single
from quantdialect.support.runtime_registry import LITERT


def _reshape(node: Node) -> SSAValue:
    has_operand = node.has(1) and len(node.shape(1)) == 1
    listed: list[int] = node.operator.options.get("NewShape", np.zeros(0)).tolist()
    # LiteRT reads the operand only if it is a vector of INT32.
    if has_operand and (node.tensor(1).type == "INT32" or not listed):
        if not node.is_constant(1):
            return _late_reshape(node)
        shape = node.integers(1, "shape")
    elif listed or not node.scope.rules.fills_declared_shapes:
        # Old converters wrote a scalar's shape as [0].
        shape = [] if listed == [0] else listed
    else:
        shape = list(node.output.shape)
    check_shape([1 if size == -1 else size for size in shape])
    return reshape(node.emit, node.codes(0), _with_new_batch(node, shape))


def _late_reshape(node: Node) -> SSAValue:
    shape, open_axes = list(node.output.shape), node.output.dynamic_axes
    if len(open_axes) == 1:
        shape[min(open_axes)] = -1
    result = reshape(node.emit, node.codes(0), shape if -1 in shape else node.declared_shape(0))
    require_sizes(node, 1, "shape", shape_of(result.type), has_wildcard=True)
    return result


def _with_new_batch(node: Node, shape: list[int]) -> list[int]:
    """Puts the new batch into a RESHAPE's constant, where a converter wrote the one that it saw."""
    is_computed = node.has(1) and node.tensor(1).data is None
    if not node.has_new_batch(0) or not shape or shape[0] == -1:
        return shape
    if -1 in shape:
        if is_computed or not node.has_new_static_batch(0):
            return shape
        if shape[0] != node.tensor(0).shape[0]:
            raise ValueError(f"its shape {shape} does not say which size holds the new batch")
    elif math.prod(shape) == math.prod(node.shape(0)):
        return shape
    node.follows_batch()
    return list(node.scope.batch.scaled(tuple(shape)) or shape)


def _squeeze(node: Node) -> SSAValue:
    return squeeze(node.emit, node.codes(0), node.operator.options.get("SqueezeDims", ()))


def _with_unit_axis(node: Node, number: int, axis: int) -> SSAValue:
    shape = list(node.shape(number))
    shape.insert(axis_of(axis, len(shape) + 1), 1)
    return reshape(node.emit, node.codes(number), shape)


def _expand_dims(node: Node) -> SSAValue:
    if not node.is_constant(1):
        return late_expand_dims(node)
    return _with_unit_axis(node, 0, *node.integers(1, "axis", 1))


def _transpose(node: Node) -> SSAValue:
    if not node.is_constant(1):
        return node.emit.transpose(node.codes(0), implied_permutation(node))
    rank = len(node.shape(0))
    listed = node.integers(1, "permutation", rank)
    if (order := axes_of(listed, rank)) != listed:
        node.borrow_kernel("negative axis in")
    return permute(node.emit, node.codes(0), order)


def _pad(node: Node) -> SSAValue:
    if not node.is_constant(1):
        return late_pad(node, _filler(node))
    amounts = node.integers(1, "paddings", 2 * len(node.shape(0)))
    if node.tensor(1).type == "INT64":
        node.borrow_kernel("int64 padding in")
    if min(amounts, default=0) < 0:
        raise ValueError(f"its paddings {amounts} must not be negative")
    before, after = amounts[::2], amounts[1::2]
    check_shape([sum(sizes) for sizes in zip(node.shape(0), before, after, strict=True)])
    return node.emit.pad(node.codes(0), before, after, _filler(node))


def _filler(node: Node) -> Operand:
    if not node.has(2):
        return one_grid(node.type).zero_point if isinstance(node.type, UniformType) else 0
    if math.prod(node.shape(2)) != 1 or stored_type(node.tensor(2)) != stored_type(node.tensor(0)):
        raise ValueError("its padding value must be one number of its input's type")
    if (data := node.tensor(2).data) is not None:
        return data.item()
    return node.emit.scalar(reshape(node.emit, node.codes(2), []))


def _joined(node: Node, parts: Sequence[SSAValue], axis: int) -> SSAValue:
    if len({(element_of(part.type), len(shape_of(part.type))) for part in parts}) != 1:
        raise ValueError("it needs one or more inputs, all of one type and rank")
    return concatenate(node.emit, parts, axis_of(axis, len(shape_of(parts[0].type))))


def _concatenation(node: Node) -> SSAValue:
    parts = [_on_result_grid(node, node.input(n)) for n in range(len(node.operator.inputs))]
    if node.clamp != UNCLAMPED:
        node.lacks_kernel("fused activation in")
    return activated(node, _joined(node, parts, node.option("Axis")))


def _on_result_grid(node: Node, part: SSAValue) -> SSAValue:
    """Gives a part's codes for a concatenation. Only LiteRT's uint8 kernel rescales, in f32."""
    if node.output.type != "UINT8" or not is_quantized(part) or element_of(part.type) == node.type:
        return bare(node.emit, part)
    node.embeds_litert("uint8")
    source, target = one_grid(element_of(part.type)), one_grid(node.type)
    with np.errstate(all="ignore"):
        ratio = single(source.scale) * (1 / single(target.scale))
        steps = away(single(np.arange(256)) * ratio - single(source.zero_point) * ratio)
    table = np.clip(np.nan_to_num(steps) + target.zero_point, 0, 255).astype(np.uint8)
    runtime = node.runtime if node.rules.takes_literts_loops else LITERT
    mark_arithmetic(lookup := LookupOp(part, table, target), runtime)
    return bare(node.emit, node.checked(lookup))


def _pack(node: Node) -> SSAValue:
    axis = node.option("Axis")
    node.check_count("ValuesCount", len(node.operator.inputs), "inputs")
    parts = [_with_unit_axis(node, number, axis) for number in range(len(node.operator.inputs))]
    return _joined(node, parts, axis)


def _over_batch(node: Node, first: range) -> range:
    """Stretches a slice that took the whole of a static batch over the new batch."""
    is_written = node.tensor(2).data is not None
    if node.has_new_static_batch(0) and is_written and first == range(node.tensor(0).shape[0]):
        if first != (whole := range(node.shape(0)[0])):
            node.follows_batch()
        return whole
    return first


def _slice(node: Node) -> SSAValue:
    shape = node.shape(0)
    if not (node.is_constant(1) and node.is_constant(2)):
        return late_slice(node)
    starts, sizes = node.integers(1, "begin", len(shape)), node.integers(2, "size", len(shape))
    ranges: list[range] = []
    for start, size, length in zip(starts, sizes, shape, strict=True):
        indices = range(start, length if size == -1 else start + size)
        ranges.append(indices if ranges else _over_batch(node, indices))
        if not 0 <= start <= ranges[-1].stop <= length:
            raise ValueError(f"a slice of {sizes} from {starts} lies outside shape {list(shape)}")
    return sliced(node.emit, node.codes(0), dict(enumerate(ranges)))


def _strided_slice(node: Node) -> SSAValue:
    if not all(map(node.is_constant, (1, 2, 3))):
        return late_strided_slice(node)
    begins = node.integers(1, "begin")
    ends, strides = node.integers(2, "end", len(begins)), node.integers(3, "strides", len(begins))

    entries, lengths = range(len(begins)), list(node.shape(0))
    ellipses = [entry for entry in entries if node.is_masked("Ellipsis", entry)]
    new_axes = {entry for entry in entries if node.is_masked("NewAxis", entry)} - {*ellipses}
    unnamed = len(lengths) - (len(begins) - len(ellipses) - len(new_axes))
    if unnamed < 0 or len(ellipses) > 1 or 0 in strides:
        raise ValueError(f"its begin, end, strides and masks do not fit shape {lengths}")
    if ellipses or new_axes or node.option("Offset"):
        node.borrow_kernel("ellipsis, new axis or offset in")
    elif unnamed:
        node.borrow_kernel("omitted axis in")

    ranges: list[range] = []
    kept: list[int | None] = []
    """For each axis of the result, the input's axis, or None for a new one."""
    for entry in entries:
        axis = len(ranges)
        if entry in new_axes:
            kept.append(None)
        elif entry in ellipses:
            kept += range(axis, axis + unnamed)
            ranges += map(range, lengths[axis : axis + unnamed])
        else:
            begin = None if node.is_masked("Begin", entry) else begins[entry]
            start, _, stride = slice(begin, None, strides[entry]).indices(lengths[axis])
            if node.is_masked("ShrinkAxis", entry):
                if not 0 <= start < lengths[axis]:
                    raise ValueError(f"index {begin} is outside an axis of size {lengths[axis]}")
                if stride < 0:
                    raise ValueError("it drops an axis whose stride is negative")
                ranges.append(range(start, start + 1))
                continue
            end = ends[entry] + (start if node.option("Offset") else 0)
            stop = None if node.is_masked("End", entry) else end
            ranges.append(range(lengths[axis])[begin:stop:stride])
            # LiteRT sizes the result by an offset, even if it cannot fill it.
            if node.option("Offset") and len(ranges[-1]) != len(range(0, ends[entry], stride)):
                raise ValueError(f"offset {ends[entry]} from {start} does not fit its axis")
            kept.append(axis)
    kept += range(len(ranges), len(lengths))
    ranges += map(range, lengths[len(ranges) :])
    if 0 in kept:
        ranges[0] = _over_batch(node, ranges[0])
        if ranges[0] != range(lengths[0]):
            node.works_along_first_axis()
    chosen = dict(enumerate(ranges))
    shape = [1 if axis is None else len(chosen[axis]) for axis in kept]
    return reshape(node.emit, sliced(node.emit, node.codes(0), chosen), shape)


def _split_axis(node: Node, number: int, axis_number: int) -> int:
    if not node.is_constant(axis_number):
        return axis_of(implied_split_axis(node, number, axis_number), len(node.shape(number)))
    return axis_of(node.integers(axis_number, "axis", 1)[0], len(node.shape(number)))


def _split(node: Node) -> list[SSAValue]:
    shape, count = node.shape(1), len(node.operator.outputs)
    node.check_count("NumSplits", count, "results")
    axis = _split_axis(node, 1, 0)
    return split(node.emit, node.codes(1), axis, [shape[axis] // count] * count)


def _split_v(node: Node) -> list[SSAValue]:
    shape, count = node.shape(0), len(node.operator.outputs)
    node.check_count("NumSplits", count, "results")
    axis = _split_axis(node, 0, 2)
    if node.is_constant(1):
        sizes = node.integers(1, "sizes", count)
    else:
        declared = [node.declared_shape(0, output) for output in range(count)]
        sizes = [sizes[axis_of(axis, len(sizes))] for sizes in declared]
        require_sizes(node, 1, "sizes", sizes, has_wildcard=True)
    if -1 in sizes:
        sizes[sizes.index(-1)] = shape[axis] - (sum(sizes) + 1)
    return split(node.emit, node.codes(0), axis, sizes)


def _unpack(node: Node) -> list[SSAValue]:
    shape = list(node.shape(0))
    axis = axis_of(node.option("Axis"), len(shape))
    node.check_count("Num", len(node.operator.outputs), "results")
    pieces = split(node.emit, node.codes(0), axis, [1] * len(node.operator.outputs))
    del shape[axis]
    return [reshape(node.emit, piece, shape) for piece in pieces]


def _tile(node: Node) -> SSAValue:
    node.borrow_kernel("")
    shape = node.shape(0)
    if node.is_constant(1):
        counts = node.integers(1, "multiples", len(shape))
    else:
        counts = [
            new // max(old, 1) for new, old in zip(node.declared_shape(0), shape, strict=True)
        ]
        require_sizes(node, 1, "multiples", counts)
    check_shape([count * size for count, size in zip(counts, shape, strict=True)])
    return tile(node.emit, node.codes(0), counts)


def _shape(node: Node) -> SSAValue:
    if node.output.type not in ("INT32", "INT64"):
        raise ValueError(f"its result must be INT32 or INT64, not {node.output.type}")
    if (stated := node.choice("OutType", "TensorType")) not in (node.output.type, "FLOAT32"):
        raise ValueError(f"its result is {node.output.type}, but its options say {stated}")
    return node.emit.tensor_constant(np.array(node.shape(0), np.int64), stored_type(node.output))


CONVERTERS: dict[str, Converter] = {
    "RESHAPE": _reshape,
    "SQUEEZE": _squeeze,
    "EXPAND_DIMS": _expand_dims,
    "TRANSPOSE": _transpose,
    "PAD": _pad,
    "PADV2": _pad,
    "CONCATENATION": _concatenation,
    "PACK": _pack,
    "SLICE": _slice,
    "STRIDED_SLICE": _strided_slice,
    "SPLIT": _split,
    "SPLIT_V": _split_v,
    "UNPACK": _unpack,
    "TILE": _tile,
    "SHAPE": _shape,
}
