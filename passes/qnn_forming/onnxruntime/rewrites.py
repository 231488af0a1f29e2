"""The rewrites of ONNX Runtime's default session that change values."""

import math
from collections.abc import Iterator

import numpy as np
from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import f32, i32
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Operation, SSAValue

from quantdialect.builder.editing import replace
from quantdialect.builder.emitter import Emitter, Size
from quantdialect.builder.movement import static_size
from quantdialect.builder.reductions import Accumulator, reduce
from quantdialect.builder.shapes import element_of
from quantdialect.builder.values import constant_value, defining_op, live_ops
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp, StorageCastOp
from quantdialect.dialect.onnx_nodes import NODE_MARK, NodeMark
from quantdialect.dialect.uniform import UniformType, uniform_type
from quantdialect.params import Rounding, Storage
from quantdialect.rewriting.casts import cast_pair, codes_of
from quantdialect.support.arrays import Array

_EVEN = Rounding.NEAREST_EVEN
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}


def drop_neutral_ops(root: Operation) -> None:
    """Drops ops such as an Add of 0, so that the casts on their two sides meet."""
    for op in live_ops(root, linalg.GenericOp):
        mark = NodeMark.of(op)
        if mark is None or mark.kind not in _NEUTRAL or len(op.inputs) != 2:
            continue
        orders = [op.inputs, op.inputs[::-1]] if mark.kind in ("Add", "Mul") else [op.inputs]
        for x, other in orders:
            values, source = constant_value(other), defining_op(x)
            is_neutral = values is not None and values.size == 1 and values == _NEUTRAL[mark.kind]
            if is_neutral and source and (before := NodeMark.of(source)):
                readers = before.facts.get("readers", 1) + mark.facts.get("readers", 1) - 1
                if x.type == op.results[0].type:
                    NodeMark(before.kind, {**before.facts, "readers": readers}).store(source)
                    replace(op, x)
                    break


def merge_double_pairs(root: Operation) -> None:
    """Two pairs of casts in a row become one, on the range that both have."""
    for first, second, type in double_pairs(root):
        merged = Emitter.before(second).insert(QuantizeCastOp(first.input, type, rounding=_EVEN))
        merged.attributes[NODE_MARK] = second.attributes[NODE_MARK]
        replace(second, merged.result)


def double_pairs(root: Operation) -> Iterator[tuple[QuantizeCastOp, QuantizeCastOp, UniformType]]:
    """Yields the two quantizers of the pairs that the session merges, and their one type."""
    for second in live_ops(root, QuantizeCastOp):
        middle = defining_op(second.input)
        first = defining_op(middle.input) if isinstance(middle, DequantizeCastOp) else None
        last = [use.operation for use in second.result.uses]
        if middle is None or not isinstance(first, QuantizeCastOp):
            continue
        marks = [mark for op in (first, middle, second, *last) if (mark := NodeMark.of(op))]
        if (
            len(marks) == 3 + len(last)
            and all(isinstance(op, DequantizeCastOp) for op in last)
            and not any("lacks_zero_point" in mark.facts for mark in marks)
            and not (marks[0].is_shared or marks[1].is_shared)
            and (type := _overlap(element_of(first.result.type), element_of(second.result.type)))
        ):
            yield first, second, type


def _overlap(a: object, b: object) -> UniformType | None:
    if not isinstance(a, UniformType) or not isinstance(b, UniformType) or a.blocks() or b.blocks():
        return None
    storage = a.storage
    if storage != b.storage or storage.name not in ("i8", "u8", "i16", "u16"):
        return None
    if a == b or a.expressed_type != f32:
        return a if a == b and a.expressed_type == f32 else None
    ends = [
        (np.array(storage.full_range) - t.zero_point_array.item()).astype(np.float32)
        * np.float32(t.scale_array.item())
        for t in (a, b)
    ]
    low, high = max(ends[0][0], ends[1][0]), min(ends[0][1], ends[1][1])
    if not (scale := (high - low) / np.float32(storage.max - storage.min)) > 0:
        return None
    zero = float(np.float32(storage.min) - low / scale)
    return uniform_type(storage, f32, scale, int(math.copysign(abs(zero) + 0.5, zero)), None)


def quantized_weights(weights: SSAValue) -> tuple[SSAValue, UniformType]:
    """Float weights, rounded to int8 on their own range."""
    values, op = constant_value(weights), defining_op(weights)
    assert values is not None
    assert op is not None
    low, high = values.min(initial=0), values.max(initial=0)
    scale = (high - low) / np.float32(255) if high > low else np.float32(1)
    zero_point = int(np.rint(np.clip(np.float32(-128) - low / scale, -128, 127)))
    type = uniform_type(Storage.signed(8), f32, scale, zero_point, None)
    return cast_pair(Emitter.after(op), weights, type, _EVEN), type


def bias_in_steps(emit: Emitter, codes: SSAValue | Array, steps: Array, axis: int) -> SSAValue:
    """The bias that a kernel adds, which takes its codes as steps of the sums."""
    codes = codes if isinstance(codes, SSAValue) else emit.tensor_constant(codes, i32)
    zeros = np.zeros(steps.shape, np.int64)
    type = uniform_type(Storage.signed(32), f32, steps, zeros, axis if steps.size > 1 else None)
    return emit.value(DequantizeCastOp(emit.insert(StorageCastOp(codes, type))))


def with_scale_times(emit: Emitter, value: SSAValue, type: UniformType, factor: float) -> SSAValue:
    """The codes of a value that lies on `type`, with the factor rounded into their scale."""
    cast = defining_op(value)
    is_cast = isinstance(cast, DequantizeCastOp)
    quantized = cast.input if is_cast else emit.value(QuantizeCastOp(value, type, rounding=_EVEN))
    scale = np.float32(factor) * type.scale_array.astype(np.float32)
    scaled = uniform_type(type.storage, f32, scale, type.zero_point_array, None)
    return emit.value(
        DequantizeCastOp(emit.insert(StorageCastOp(codes_of(emit, quantized), scaled)))
    )


def as_uint8(emit: Emitter, value: SSAValue, type: UniformType) -> SSAValue:
    """Rounds `value` to the values of an int8 type, by way of uint8 codes."""
    zero_point = type.zero_point_array + 128
    twin = uniform_type(Storage.unsigned(8), f32, type.scale_array, zero_point, None)
    return cast_pair(emit, value, twin, _EVEN)


def rounded_in_blocks(emit: Emitter, value: SSAValue, block: int) -> SSAValue:
    """MatMulNBits' int8 activations: each block of a row gets 127 steps up to its largest."""
    *rows, length = sizes = emit.sizes(value)
    count, axis = -(-static_size(length) // block), len(rows) + 1
    missing = [0] * len(rows) + [count * block - static_size(length)]
    groups: list[list[Size]] = [*([size] for size in rows), [count, block]]
    view = emit.expand(emit.pad(value, [0] * axis, missing, 0), groups)

    def larger(emit: Emitter, x: SSAValue, so_far: SSAValue) -> SSAValue:
        return emit.max(emit.apply(math_ops.AbsFOp, emit.convert(x, f32)), so_far)

    def rounded(emit: Emitter, x: SSAValue, largest: SSAValue) -> SSAValue:
        inverse = emit.div(emit.constant(127, f32), largest)
        inverse = emit.select(emit.compare("oeq", largest, 0), 0, inverse)
        code = emit.apply(math_ops.RoundEvenOp, emit.mul(emit.convert(x, f32), inverse))
        return emit.convert(emit.mul(code, emit.div(largest, 127)), x.type)

    largest = reduce(emit, view, [axis], Accumulator(f32, 0, larger))
    blocks = emit.elementwise(view, element_of(value.type), rounded, largest)
    padded = emit.collapse(blocks, list(map(len, groups)))
    return emit.corner(padded, sizes) if missing[-1] else padded
