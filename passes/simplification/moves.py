"""Casts pass the ops that only move elements, so that those move codes."""

from collections.abc import Callable
from typing import cast

import numpy as np
from xdsl.dialects import tensor
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from quantdialect.analysis.moves import move, moved_operands, pad_amounts
from quantdialect.builder.emitter import Emitter, reassociation_of
from quantdialect.builder.shapes import element_of, is_tensor, is_unranked, shape_of
from quantdialect.builder.structured import Structured, padding_of, plain_loop
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.dialect import (
    DequantizeCastOp,
    QuantizeCastOp,
    StorageCastOp,
    UniformQuantizedPerAxisType,
    UniformQuantizedType,
)
from quantdialect.dialect.uniform import UniformType, uniform_type
from quantdialect.rewriting.casts import codes_of, repeated
from quantdialect.rewriting.sizes import measure_further_up


class SinkDequantize(RewritePattern):
    """`move(dcast(q))` becomes `dcast(move(q))`."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        casts = [defining_op(source) for source in _moved_tensors(op)]
        if not casts or not isinstance(first := casts[0], DequantizeCastOp):
            return
        before = element_of(first.input.type)
        quantized: dict[SSAValue, SSAValue] = {}
        for dcast in casts:
            if not isinstance(dcast, DequantizeCastOp) or not _only_feeds(dcast.result, op):
                return
            if element_of(dcast.input.type) != before or dcast.attributes != first.attributes:
                return
            quantized[dcast.result] = dcast.input
        if not isinstance(before, UniformType) or not (after := _retyped(before, _axis_map(op))):
            return
        padding = _code_of_padding(op, before)
        if isinstance(op, tensor.PadOp) and padding is None:
            return
        emit = Emitter.before(op)
        codes = _moved(emit, op, after, quantized.__getitem__, padding)
        rewriter.replace(op, [], [repeated(Emitter(emit.point, first.location), first, [codes])])


class HoistQuantize(RewritePattern):
    """`qcast(move(x))` becomes `move(qcast(x))`."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: QuantizeCastOp, rewriter: PatternRewriter, /) -> None:
        mover, after = defining_op(op.input), element_of(op.result.type)
        if mover is None or not _moved_tensors(mover) or not _only_feeds(op.input, op):
            return
        # Quantizing before a slice would be more work.
        if isinstance(mover, tensor.ExtractSliceOp) or not isinstance(after, UniformType):
            return
        inverse = {new: old for old, new in _axis_map(mover).items()}
        if not (before := _retyped(after, inverse)):
            return
        # A producer's kernel may round the zero point itself.
        padding = None if op.kernel else _code_of_padding(mover, before)
        if isinstance(mover, tensor.PadOp) and padding is None and before.blocks():
            return
        emit = Emitter.before(op)

        def quantized(source: SSAValue) -> SSAValue:
            if not is_tensor(source.type) and (constant := constant_value(source)) is not None:
                source = emit.constant(constant.item(), source.type)
            codes = repeated(emit, op, [source], before)
            rewriter.handle_operation_insertion(cast(Operation, codes.owner))
            return codes

        codes = _moved(Emitter(emit.point, mover.location), mover, after, quantized, padding)
        rewriter.replace(op, [], [codes])


class MeasureCodes(RewritePattern):
    """A size is read from the codes, so as not to keep the floats alive."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tensor.DimOp, rewriter: PatternRewriter, /) -> None:
        if isinstance(defining_op(op.source), DequantizeCastOp) and (
            size := measure_further_up(op)
        ):
            rewriter.replace(op, [], [size])


def _moved_tensors(op: Operation) -> list[SSAValue]:
    """The operands of a reshape, slice, transpose, pad or concatenation."""
    loop = Structured.of(op)
    is_permutation = loop and len(loop.inputs) == 1 and len(_axis_map(op)) == loop.loops
    if (loop and not is_permutation) or isinstance(op, tensor.InsertSliceOp):
        return []
    sources = moved_operands(op)
    if any(is_unranked(value.type) for value in (*sources, *op.results)):
        return []
    return [source for source in sources if is_tensor(source.type) and source in op.operands]


def _only_feeds(value: SSAValue, user: Operation) -> bool:
    return all(
        use.operation is user or isinstance(use.operation, tensor.DimOp) for use in value.uses
    )


def _axis_map(op: Operation) -> dict[int, int]:
    """For each axis of the source whose indices stay as they are, the result's axis."""
    if (loop := Structured.of(op)) is not None:
        source, result = ([*map(plain_loop, m.results)] for m in (loop.maps[0], loop.maps[-1]))
        is_known = None not in source and len({*source}) == len(source) and {*source} <= {*result}
        return {axis: result.index(each) for axis, each in enumerate(source)} if is_known else {}
    before, after = shape_of(op.operands[0].type), shape_of(op.results[0].type)
    if isinstance(op, tensor.CollapseShapeOp | tensor.ExpandShapeOp):
        is_collapse = isinstance(op, tensor.CollapseShapeOp)
        pairs: list[tuple[int, int]] = []
        for whole, group in enumerate(reassociation_of(op)):
            parts = [axis for axis in group if (before if is_collapse else after)[axis] != 1]
            if len(parts := parts or group[:1]) == 1:
                pairs.append((parts[0], whole) if is_collapse else (whole, parts[0]))
        return dict(pairs)
    if isinstance(op, tensor.PadOp):
        amounts = zip(*pad_amounts(op), strict=True)
        return {axis: axis for axis, pair in enumerate(amounts) if pair == (0, 0)}
    if isinstance(op, tensor.ConcatOp):
        return {axis: axis for axis in range(len(after)) if axis != op.dim.value.data}
    return {}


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
    op: Operation,
    result: UniformType,
    quantized: Callable[[SSAValue], SSAValue],
    padding: int | None,
) -> SSAValue:
    """`op` on the `quantized` forms of its operands."""
    # A per-axis type changes on the way, and stock xDSL reads no `linalg` op on quantized types.
    keeps_type = not result.blocks() and Structured.of(op) is None

    def substitute(source: SSAValue) -> SSAValue:
        if padding is not None and not is_tensor(source.type):
            code = emit.constant(padding, result.storage_type)
            return emit.value(StorageCastOp(code, result)) if keeps_type else code
        return quantized(source) if keeps_type else codes_of(emit, quantized(source))

    if keeps_type:
        return move(emit, op, result, substitute)
    return emit.value(StorageCastOp(move(emit, op, result.storage_type, substitute), result))
