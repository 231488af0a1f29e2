"""Where terms come from, and the forms that ops need them in."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import f64
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineConstantExpr
from xdsl.utils.exceptions import VerifyException

from quantdialect.analysis.constants import computed_constant, read_codes
from quantdialect.analysis.moves import Move, collapsed
from quantdialect.builder.emitter import Emitter, Indexed, Size, static_shape
from quantdialect.builder.movement import reshape
from quantdialect.builder.shapes import DYNAMIC, element_of, is_tensor, is_unranked, shape_of
from quantdialect.builder.values import defining_op
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp, StorageCastOp
from quantdialect.dialect.qnn import AccumulatorType
from quantdialect.dialect.qnn.types import Grids, SumStorage, grids_of
from quantdialect.dialect.types import container_type
from quantdialect.dialect.uniform import UniformType, uniform_type
from quantdialect.passes.qnn_forming.sums import AffineSum, FormingState, ScaledTensor, Unfusable
from quantdialect.passes.qnn_lowering.products import without_zero_point
from quantdialect.rewriting.casts import codes_of
from quantdialect.semantics.codes import Codes, integer_type
from quantdialect.support.arrays import Array
from quantdialect.support.elements import compact, without_repeats

# Block scales are spread out to one for each element, which weights are too large for.
_MAX_BLOCKED_WEIGHTS = 2**18


def scale_tolerance(term: ScaledTensor) -> float:
    """Gives the share by which a scale may be off: producers round a product of two to f32."""
    return 2.0**-50 if term.expressed == f64 else 2.0**-23


def grid_of(value: SSAValue) -> Grids:
    quantized = element_of(value.type)
    if not isinstance(quantized, UniformType) or quantized.storage.float_format:
        raise Unfusable(f"{quantized} has no integer grid")
    if is_unranked(value.type):
        raise Unfusable(f"{value.type} is not a ranked tensor")
    if np.abs(quantized.zero_point_array.astype(float)).max() > 2**32:
        raise Unfusable("its zero point is beyond 32 bits")
    return grids_of(value.type)


def from_dcast(emit: Emitter, op: DequantizeCastOp, forming: FormingState) -> AffineSum:
    quantized = element_of(op.input.type)
    if _are_large_block_weights(op.input):
        raise Unfusable("its weights have a scale for each block, and stay packed")
    storage, scale, zero_point = grid_of(op.input)
    constant = _constant_codes(op.input) if is_tensor(op.input.type) else None
    assert isinstance(quantized, UniformType)
    if constant is not None and constant.size:
        codes, distinct = constant, without_repeats(constant)
        low, high = int(distinct.min()), int(distinct.max())
    else:
        codes = codes_of(emit, op.input)
        # An scast can put any code into a narrowed type.
        is_clamped = isinstance(defining_op(op.input), QuantizeCastOp)
        bounds = (storage.min, storage.max) if is_clamped else storage.full_range
        low, high = forming.ranges.get(codes, bounds)
    axes, expressed = tuple(range(scale.ndim)), quantized.expressed_type
    return AffineSum.of(
        ScaledTensor(codes, axes, storage, expressed, low, high, zero_point, scale, True)
    )


def _are_large_block_weights(value: SSAValue) -> bool:
    quantized = element_of(value.type)
    blocks = quantized.blocks().values() if isinstance(quantized, UniformType) else ()
    if not any(count > 1 and size > 1 for count, size in blocks):
        return False
    if math.prod(count * size for count, size in blocks) <= _MAX_BLOCKED_WEIGHTS:
        return False
    # Weights may be unpacked and reshaped on the way.
    while (op := defining_op(value)) is not None and op.operands:
        value = op.operands[0]
    return op is not None


def _constant_codes(value: SSAValue) -> Array | None:
    """Reads the codes of a constant, also one that is broadcast, as StableHLO's biases are."""
    if (constant := read_codes(value)) is not None:
        return constant
    cast = defining_op(value)
    source = defining_op(cast.input) if isinstance(cast, StorageCastOp) else None
    quantized = element_of(value.type)
    is_signed = isinstance(quantized, UniformType) and quantized.is_signed
    move = Move.of(source)
    return computed_constant(move.result) if is_signed and move and move.loop else None


def sums_term(
    codes: SSAValue, like: ScaledTensor, bounds: tuple[int, int], scale: Array
) -> ScaledTensor:
    """Makes a term of exact sums or products, with no zero point."""
    storage = SumStorage.of(sum_type_bits(*bounds))
    axes, zero_point = tuple(range(scale.ndim)), np.zeros([1] * scale.ndim, np.int64)
    return ScaledTensor(codes, axes, storage, like.expressed, *bounds, zero_point, compact(scale))


def sum_type_bits(low: int, high: int) -> int:
    if max(-low, high) >= 2**62:
        raise Unfusable("its sums could overflow 64 bits")
    return integer_type(low, high, at_least=32).bitwidth


def single_term(emit: Emitter, linear: AffineSum, sizes: Sequence[Size]) -> ScaledTensor:
    """Gives the one term that a sum consists of, with any clamp applied to its codes."""
    if not linear.terms:
        raise Unfusable("it has a float constant as an operand, which is not quantized")
    term, *others = linear.terms
    if others or linear.offset.any() or term.is_rounded:
        raise Unfusable("it reads a sum that is not quantized first")
    if not linear.is_clamped:
        return term
    if (linear.low, linear.high) != (0, math.inf) or (term.scale < 0).any():
        raise Unfusable("it reads a clamped value that is not quantized first")
    if term.zero_point.size > 1 or not holds(term, term.zero_point.item()):
        term = centered(emit, term, sizes)
    zero, codes = term.zero_point.item(), tensor_of(emit, term, sizes)

    def rectified(emit: Emitter, code: SSAValue) -> SSAValue:
        return emit.max(code, zero, term.storage.is_signed)

    if zero > term.low:
        codes = emit.elementwise(codes, element_of(codes.type), rectified)
    return replace(term.on(codes), low=max(term.low, zero), high=max(term.high, zero))


def holds(term: ScaledTensor, code: int) -> bool:
    lowest, highest = term.storage.full_range
    return lowest <= code <= highest


def centered(emit: Emitter, term: ScaledTensor, sizes: Sequence[Size]) -> ScaledTensor:
    """Emits an equal term with no zero point."""
    before = as_codes(term, tensor_of(emit, term, sizes))
    after = without_zero_point(emit, before)
    if after is before:
        return term.on(after.value)
    centered_term = replace(
        term.on(after.value), storage=after.storage, zero_point=after.zero_point
    )
    return replace(centered_term, low=after.low, high=after.high)


def as_codes(term: ScaledTensor, value: SSAValue) -> Codes:
    """Describes `value`, which holds the term's codes, as formulas take them."""
    return Codes(value, term.storage, term.scale, term.zero_point, *term.centered_range)


def tensor_of(emit: Emitter, term: ScaledTensor, sizes: Sequence[Size]) -> SSAValue:
    """Emits the codes as one tensor whose axes are those of the sum."""
    codes, element = term.codes, container_type(term.storage)
    if not isinstance(codes, SSAValue):
        values = term.constant()
        assert values is not None
        shape = static_shape(sizes)
        if all(size != DYNAMIC or own > 1 for size, own in zip(shape, values.shape, strict=True)):
            return emit.tensor_constant(
                np.broadcast_to(values, np.maximum(shape, values.shape).tolist()), element
            )
        axes = [axis if size > 1 else None for axis, size in enumerate(values.shape)]
        term = replace(term, axes=tuple(axes))
        codes = emit.tensor_constant(values, element)
    if term.axes == tuple(range(term.rank)):
        return codes
    kept = [axis for axis in term.axes if axis is not None]
    own = dict(zip(term.axes, emit.sizes(codes), strict=True))
    unread = [
        size for axis, size in zip(term.axes, shape_of(codes.type), strict=True) if axis is None
    ]
    repeated = [size for axis, size in enumerate(sizes) if axis not in kept]
    if any(size != 1 for size in (*unread, *repeated)):
        indices = [AffineConstantExpr(0) if axis is None else axis for axis in term.axes]
        return emit.map(sizes, element, _unchanged, Indexed(codes, indices))
    if unread:
        codes = reshape(emit, codes, [own[axis] for axis in kept])
    codes = emit.transpose(codes, [kept.index(axis) for axis in sorted(kept)])
    if repeated:
        codes = reshape(emit, codes, [own.get(axis, 1) for axis in range(term.rank)])
    return codes


def _unchanged(emit: Emitter, code: SSAValue) -> SSAValue:
    return code


def unstretched(emit: Emitter, term: ScaledTensor) -> SSAValue:
    """Emits the codes with the sum's rank, and the size 1 where they are only repeated."""
    if isinstance(term.codes, SSAValue):
        own = dict(zip(term.axes, emit.sizes(term.codes), strict=True))
        sizes: list[Size] = [own.get(axis, 1) for axis in range(term.rank)]
    else:
        values = term.constant()
        assert values is not None
        sizes = list(values.shape)
    for table in (term.scale, term.zero_point):
        sizes = [
            count if count > 1 else size for size, count in zip(sizes, table.shape, strict=True)
        ]
    return tensor_of(emit, term, sizes)


def arranged(
    emit: Emitter, term: ScaledTensor, sizes: Sequence[Size], groups: Sequence[Sequence[int]]
) -> ScaledTensor:
    """Merges each group of the term's axes into one. An empty group gives an axis of size 1."""
    order = [axis for group in groups for axis in group or [None]]
    targets = [order.index(axis) if axis in order else None for axis in range(term.rank)]
    term = term.moved(targets, len(order))
    spread: list[Size] = [1 if axis is None else sizes[axis] for axis in order]
    lengths, shape = [len(group) or 1 for group in groups], static_shape(spread)
    runs = np.split(np.arange(len(order)), np.cumsum(lengths)[:-1])

    def merged(table: Array) -> Array:
        full = list(table.shape)
        for run in runs:
            if len(run) > 1 and any(table.shape[axis] > 1 for axis in run):
                full[run[0] : run[-1] + 1] = shape[run[0] : run[-1] + 1]
        if DYNAMIC in full:
            raise Unfusable("its scale varies along axes that are merged with a dynamic one")
        return np.broadcast_to(table, full).reshape(
            [math.prod(full[a] for a in run) for run in runs]
        )

    tables = {"scale": compact(merged(term.scale)), "zero_point": compact(merged(term.zero_point))}
    if (constant := term.constant()) is not None and DYNAMIC not in shape:
        return replace(term, **tables).on(merged(np.broadcast_to(constant, shape)))
    return replace(term, **tables).on(collapsed(emit, tensor_of(emit, term, spread), lengths))


def typed(emit: Emitter, term: ScaledTensor, codes: SSAValue | None = None) -> SSAValue:
    """Emits the term's `codes`, by default `unstretched`, with a type that has its grid."""
    codes = codes or unstretched(emit, term)
    cast = defining_op(codes)
    if isinstance(cast, StorageCastOp) and _has_grid(cast.input, term):
        return cast.input
    return emit.value(StorageCastOp(codes, _type_of(term)))


def _has_grid(value: SSAValue, term: ScaledTensor) -> bool:
    element = element_of(value.type)
    if not isinstance(element, UniformType | AccumulatorType):
        return False
    storage, scale, zero_point = grids_of(value.type)
    tolerance = scale_tolerance(term) if isinstance(element, AccumulatorType) else 0
    return (
        storage.name == term.storage.name
        and np.array_equal(zero_point, term.zero_point)
        and bool((np.abs(term.scale / scale - 1) <= tolerance).all())
    )


def _type_of(term: ScaledTensor) -> Attribute:
    if not (np.isfinite(term.scale) & (term.scale > 0)).all():
        raise Unfusable("no type has its scale, which is not positive and finite")
    if isinstance(term.storage, SumStorage):
        if term.zero_point.any():
            raise Unfusable("no type has both its width and its zero point")
        return AccumulatorType(term.storage.bits, term.scale, widened(term.low, term.high))
    scale, zero_point = np.broadcast_arrays(term.scale, term.zero_point)
    axes = [axis for axis, count in enumerate(scale.shape) if count > 1]
    if len(axes) > 1:
        raise Unfusable("no type has its grid, which changes along several axes")
    parameters = scale.ravel(), zero_point.ravel(), axes[0] if axes else None
    try:
        return uniform_type(term.storage, term.expressed, *parameters)
    except VerifyException:
        # Scaling has taken the scale out of the expressed type's range.
        return uniform_type(term.storage, f64, *parameters)


def widened(low: int, high: int) -> tuple[int, int]:
    """Gives the range of the narrowest signed integer of any width that holds this one."""
    limit = 1 << max(-low - 1, high, 1).bit_length()
    return -limit, limit - 1
