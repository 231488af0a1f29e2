"""The ops that round, seen alike."""

from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import i1
from xdsl.ir import SSAValue

from quantdialect import dialect
from quantdialect.builder.emitter import Emitter
from quantdialect.dialect.types import container_type
from quantdialect.params import Rounding, Storage
from quantdialect.passes.quant_lowering import casts, operands
from quantdialect.passes.quant_lowering.ranks import ranked
from quantdialect.semantics import affine, float_only
from quantdialect.support.diagnostics import shorten
from quantdialect.support.elements import dtype_of

Quantizer = dialect.QuantizeCastOp | dialect.QuantizeOp | dialect.QuantizeAndDequantizeOp
QUANTIZERS = (dialect.QuantizeCastOp, dialect.QuantizeOp, dialect.QuantizeAndDequantizeOp)


def restored(emit: Emitter, op: Quantizer) -> SSAValue:
    """The real values that the op's result stands for."""
    match op:
        case dialect.QuantizeCastOp():
            return emit.value(dialect.DequantizeCastOp(op))
        case dialect.QuantizeOp():
            parameters = op.scale, op.zero_point, op.sorted_axes
            return emit.value(dialect.DequantizeOp(op, *parameters, is_signed=op.storage.is_signed))
        case dialect.QuantizeAndDequantizeOp():
            return op.result


class Probed(NamedTuple):
    type: str
    levels: int
    codes: SSAValue
    is_clipped: SSAValue


def probed(emit: Emitter, op: Quantizer) -> Probed:
    mode = Rounding.NEAREST_EVEN
    match op:
        case dialect.QuantizeCastOp():
            type = casts.uniform_element(op.result)
            codes = emit.value(dialect.StorageCastOp(op))
            step = casts.quantizer(op, mode, affine.is_clipped)
            clipped = casts.apply_steps(emit, op.input, type, i1, step)
            return Probed(shorten(str(type)), levels_of(type.storage), codes, clipped)
        case dialect.QuantizeOp():
            clipped = operands.lower_quantize(emit, op, mode, affine.is_clipped, i1)
            type = f"{op.storage}:{op.expressed_type}, parameters as operands"
            return Probed(type, levels_of(op.storage), op.result, clipped)
        case dialect.QuantizeAndDequantizeOp():
            low, high, scale = (attr.value.data for attr in (op.min, op.max, op.scale))

            def body(emit: Emitter, x: SSAValue) -> SSAValue:
                return float_only.is_clipped(emit, x, low, high, scale)

            clipped = emit.elementwise(ranked(emit, op.input), i1, body)
            type = f"[{low:g}, {high:g}] in steps of {scale:g}"
            return Probed(type, round((high - low) / scale) + 1, op.result, clipped)


def levels_of(storage: Storage) -> int:
    if not storage.float_format:
        return storage.max - storage.min + 1
    patterns = np.arange(1 << storage.bits, dtype=np.uint8)
    values = patterns.view(dtype_of(container_type(storage))).astype(np.float64)
    return np.unique(values[(storage.min <= values) & (values <= storage.max)]).size
