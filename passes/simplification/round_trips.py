"""`qcast(dcast(q))` is `q` only if no code changes, which is proved by running every code."""

from dataclasses import dataclass, field

import numpy as np
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from quantdialect.analysis.moves import Move
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp, StorageCastOp
from quantdialect.dialect.base import ARITHMETIC_TYPES
from quantdialect.dialect.qnn.base import RescalingOp
from quantdialect.dialect.uniform import UniformType, uniform_type
from quantdialect.params import Rounding, Storage
from quantdialect.passes.quant_lowering.folding import run_casts
from quantdialect.rewriting.casts import repeated
from quantdialect.support.elements import as_unsigned, wrap

_MAX_TRIED = 2**24
"""Codes times scales."""


@dataclass
class CancelRoundTrip(RewritePattern):
    default: Rounding
    has_assumed_the_default: bool = False
    _proofs: dict[object, bool] = field(default_factory=dict[object, bool])

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: QuantizeCastOp, rewriter: PatternRewriter, /) -> None:
        dcast, quantized = defining_op(op.input), element_of(op.result.type)
        if not isinstance(dcast, DequantizeCastOp) or dcast.input.type != op.result.type:
            return
        if not isinstance(quantized, UniformType) or quantized.storage.float_format:
            return
        if quantized.expressed_type not in ARITHMETIC_TYPES:
            return
        storage = quantized.storage
        # An scast can put any code into a narrowed type.
        is_clamped = storage.is_narrowed and _keeps_to_its_bounds(dcast.input, storage)
        codes = range(storage.min, storage.max + 1) if is_clamped else _every_code(quantized)

        def keeps_every_code(mode: Rounding) -> bool:
            key = (quantized, codes, mode, *dcast.attributes.items(), None, *op.attributes.items())
            if key not in self._proofs:
                self._proofs[key] = _survive(codes, quantized, dcast, op, mode)
            return self._proofs[key]

        if not keeps_every_code(self.default):
            return
        # What survives both of these is exact, and survives any mode that a later pass may choose.
        if op.rounding is None and not all(map(keeps_every_code, (Rounding.UP, Rounding.DOWN))):
            self.has_assumed_the_default = True
        rewriter.replace(op, [], [dcast.input])


def gives_codes_back(dcast: DequantizeCastOp, qcast: QuantizeCastOp) -> bool:
    """Whether `qcast` would undo `dcast` for any code. Without a mode, it rounds to nearest."""
    type = element_of(qcast.result.type)
    return (
        dcast.input.type == qcast.result.type
        and isinstance(type, UniformType)
        and not type.storage.float_format
        and type.expressed_type in ARITHMETIC_TYPES
        and _survive(_every_code(type), type, dcast, qcast, Rounding.NEAREST_EVEN)
    )


def _every_code(quantized: UniformType) -> range:
    lowest, highest = quantized.storage.full_range
    return range(lowest, highest + 1)


def _keeps_to_its_bounds(value: SSAValue, storage: Storage) -> bool:
    pending, seen = [value], {value}
    while pending:
        op, element = defining_op(value := pending.pop()), element_of(value.type)
        is_alike = isinstance(element, UniformType) and element.storage == storage
        if is_alike and isinstance(op, QuantizeCastOp | RescalingOp):
            continue
        if (codes := constant_value(value)) is not None:
            codes = codes if storage.is_signed else as_unsigned(codes, storage.bits)
            if ((codes < storage.min) | (codes > storage.max)).any():
                return False
            continue
        move = Move.of(op)
        sources = [op.input] if isinstance(op, StorageCastOp) else move and move.sources
        if not sources:
            return False
        pending += {*sources} - seen
        seen.update(sources)
    return True


def _survive(
    codes: range,
    quantized: UniformType,
    dcast: DequantizeCastOp,
    op: QuantizeCastOp,
    mode: Rounding,
) -> bool:
    """Runs both casts on a matrix with a row for each code and a column for each scale."""
    scales, zero_points = quantized.scale_array.ravel(), quantized.zero_point_array.ravel()
    if len(codes) * scales.size > _MAX_TRIED:
        return False
    column = wrap(np.arange(codes.start, codes.stop), quantized.storage_type)[:, None]
    matrix = np.broadcast_to(column, (len(codes), scales.size))
    axis = 1 if quantized.blocks() else None
    columns = uniform_type(quantized.storage, quantized.expressed_type, scales, zero_points, axis)

    def round_trip(emit: Emitter, codes: SSAValue) -> SSAValue:
        real = repeated(emit, dcast, [emit.value(StorageCastOp(codes, columns))])
        return emit.value(StorageCastOp(repeated(emit, op, [real], columns)))

    argument = matrix, quantized.storage_type
    return np.array_equal(run_casts(round_trip, argument, like=op, rounding=mode), matrix)
