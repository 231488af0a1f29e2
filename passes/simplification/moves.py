"""Casts pass the ops that only move elements, so that those move codes."""

from collections.abc import Callable
from typing import cast

import numpy as np
from xdsl.dialects import tensor
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from quantdialect.analysis.moves import Move, Movement
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of, is_tensor, is_unranked
from quantdialect.builder.structured import padding_of
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.dialect import (
    DequantizeCastOp,
    QuantizeCastOp,
    StorageCastOp,
    UniformQuantizedPerAxisType,
    UniformQuantizedType,
)
from quantdialect.dialect.casts import kernel_of
from quantdialect.dialect.uniform import UniformType, uniform_type
from quantdialect.params.rounding import Kernel
from quantdialect.rewriting.casts import codes_of, repeated
from quantdialect.rewriting.sizes import measure_further_up


class SinkDequantize(RewritePattern):
    """Turns `move(dcast(q))` into `dcast(move(q))`."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        move = _cheap_move(op)
        is_only_reader = move and all(_only_feeds(source, op) for source in _tensors(move))
        if move and is_only_reader and (real := dequantize_after(move)):
            rewriter.replace(op, [], [real])


class HoistQuantize(RewritePattern):
    """Turns `qcast(move(x))` into `move(qcast(x))`."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: QuantizeCastOp, rewriter: PatternRewriter, /) -> None:
        move = _cheap_move(defining_op(op.input))
        # Quantizing before a slice would be more work.
        if move is None or move.kind is Movement.SLICE or not _only_feeds(op.input, op):
            return
        if codes := quantize_before(move, op, rewriter.handle_operation_insertion):
            rewriter.replace(op, [], [codes])


class MeasureCodes(RewritePattern):
    """A size is read from the codes, so as not to keep the floats alive."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tensor.DimOp, rewriter: PatternRewriter, /) -> None:
        if isinstance(defining_op(op.source), DequantizeCastOp) and (
            size := measure_further_up(op)
        ):
            rewriter.replace(op, [], [size])


def dequantize_after(move: Move) -> SSAValue | None:
    """Emits `dcast(move(q))` for `move(dcast(q))`, if one type and one cast can do that."""
    casts = [defining_op(source) for source in _tensors(move)]
    if not casts or not isinstance(first := casts[0], DequantizeCastOp):
        return None
    before = element_of(first.input.type)
    quantized: dict[SSAValue, SSAValue] = {}
    for dcast in casts:
        if not isinstance(dcast, DequantizeCastOp) or dcast.attributes != first.attributes:
            return None
        if element_of(dcast.input.type) != before or dcast.properties != first.properties:
            return None
        quantized[dcast.result] = dcast.input
    if not isinstance(before, UniformType) or not (after := _retyped(before, move.axis_map)):
        return None
    padding = _code_of_padding(move.op, before)
    if move.kind is Movement.PAD and padding is None:
        return None
    emit = Emitter.before(move.op)
    codes = _moved(emit, move, after, quantized.__getitem__, padding)
    return repeated(Emitter(emit.point, first.location), first, [codes])


def quantize_before(
    move: Move, op: QuantizeCastOp, note: Callable[[Operation], None] = lambda cast: None
) -> SSAValue | None:
    """Emits `move(qcast(x))` for `qcast(move(x))`, if a type can do that. `note` gets each cast."""
    after, inverse = element_of(op.result.type), {new: old for old, new in move.axis_map.items()}
    if not isinstance(after, UniformType) or not (before := _retyped(after, inverse)):
        return None
    if kernel_of(op) == Kernel.RECIPROCAL_IN_EIGHTS:
        # It rounds by an element's place.
        return None
    # A producer's kernel may round the zero point itself.
    padding = None if op.kernel else _code_of_padding(move.op, before)
    if move.kind is Movement.PAD and padding is None and before.blocks():
        return None
    emit = Emitter.before(op)

    def quantized(source: SSAValue) -> SSAValue:
        if not is_tensor(source.type) and (constant := constant_value(source)) is not None:
            source = emit.constant(constant.item(), source.type)
        codes = repeated(emit, op, [source], before)
        note(cast(Operation, codes.owner))
        return codes

    return _moved(Emitter(emit.point, move.op.location), move, after, quantized, padding)


def _cheap_move(op: Operation | None) -> Move | None:
    """The move that `op` is, unless it may repeat elements or has a tensor of unknown rank."""
    move = Move.of(op)
    if move is None or move.kind in (Movement.COPY, Movement.GATHER, Movement.INSERT):
        return None
    is_ranked = not any(is_unranked(value.type) for value in (*move.sources, move.result))
    return move if is_ranked and _tensors(move) else None


def _tensors(move: Move) -> list[SSAValue]:
    return [source for source in move.sources if is_tensor(source.type)]


def _only_feeds(value: SSAValue, user: Operation) -> bool:
    return all(
        use.operation is user or isinstance(use.operation, tensor.DimOp) for use in value.uses
    )


def _retyped(quantized: UniformType, axes: dict[int, int]) -> UniformType | None:
    """The same grids, once the axes have moved. None if no type has them."""
    if isinstance(quantized, UniformQuantizedType):
        return quantized
    if isinstance(quantized, UniformQuantizedPerAxisType) and quantized.quantized_dimension in axes:
        tables = quantized.scale_array, quantized.zero_point_array
        axis = axes[quantized.quantized_dimension]
        return uniform_type(quantized.storage, quantized.expressed_type, *tables, axis)
    return None


def _code_of_padding(op: Operation, quantized: UniformType) -> int | None:
    """The one code that stands for the padding exactly, if that is zero."""
    if not isinstance(op, tensor.PadOp):
        return None
    padding, zero_points = constant_value(padding_of(op)), np.unique(quantized.zero_point_array)
    if padding is None or padding != 0 or np.signbit(float(padding)) or zero_points.size > 1:
        return None
    code, storage = int(zero_points[0]), quantized.storage
    return code if storage.min <= code <= storage.max and not storage.float_format else None


def _moved(
    emit: Emitter,
    move: Move,
    result: UniformType,
    quantized: Callable[[SSAValue], SSAValue],
    padding: int | None,
) -> SSAValue:
    """Emits the move on the `quantized` forms of its sources."""
    # A per-axis type changes on the way, and stock xDSL reads no `linalg` op on quantized types.
    keeps_type = not result.blocks() and move.loop is None

    def substitute(source: SSAValue) -> SSAValue:
        if padding is not None and not is_tensor(source.type):
            code = emit.constant(padding, result.storage_type)
            return emit.value(StorageCastOp(code, result)) if keeps_type else code
        return quantized(source) if keeps_type else codes_of(emit, quantized(source))

    if keeps_type:
        return move.rebuild(emit, result, substitute)
    return emit.value(StorageCastOp(move.rebuild(emit, result.storage_type, substitute), result))
