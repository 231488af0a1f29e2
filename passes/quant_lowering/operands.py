"""`quantize` and `dequantize`, whose parameters are operands."""

from collections.abc import Callable

import numpy as np
from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Attribute, SSAValue

from quantdialect.builder.emitter import Emitter, Indexed
from quantdialect.builder.shapes import DYNAMIC, element_of, is_unranked, shape_of
from quantdialect.builder.values import constant_value
from quantdialect.dialect import DequantizeOp, QuantizeOp
from quantdialect.dialect.quantize import OperandGridOp, infer_type
from quantdialect.params import Rounding
from quantdialect.passes.quant_lowering.ranks import ranked
from quantdialect.semantics import affine
from quantdialect.semantics.affine import Grid
from quantdialect.support.elements import float_type_of, without_repeats


def lower_quantize(
    emit: Emitter,
    op: QuantizeOp,
    rounding: Rounding,
    formula: Callable[..., SSAValue] = affine.quantize,
    element: Attribute | None = None,
) -> SSAValue:
    mode = op.rounding_mode(rounding)

    def body(emit: Emitter, x: SSAValue, grid: Grid) -> SSAValue:
        return formula(emit, x, grid, mode, False)

    return _lower(emit, op, op.precision, element or element_of(op.result.type), body)


def lower_dequantize(emit: Emitter, op: DequantizeOp) -> SSAValue:
    def body(emit: Emitter, code: SSAValue, grid: Grid) -> SSAValue:
        return affine.dequantize(emit, code, grid, op.expressed_type)

    return _lower(emit, op, None, op.expressed_type, body)


def _lower(
    emit: Emitter,
    op: OperandGridOp,
    precision: AnyFloat | None,
    element: Attribute,
    formula: Callable[[Emitter, SSAValue, Grid], SSAValue],
) -> SSAValue:
    check_constant_scale(op.scale)
    storage, compute, axes = op.storage, float_type_of(op.compute_type()), op.sorted_axes
    zero_point_type = affine.zero_point_type(storage, compute, isinstance(op, DequantizeOp))

    def body(emit: Emitter, x: SSAValue, scale: SSAValue, zero_point: SSAValue) -> SSAValue:
        scale = emit.convert(scale, precision or compute)
        zero_point = emit.convert(zero_point, zero_point_type, storage.is_signed)
        return formula(emit, x, Grid(storage, compute, scale, zero_point))

    value = ranked(emit, op.input)
    # Parameters that are unranked have the rank that the axes give them.
    unknown = [DYNAMIC] * len(axes)
    parameters = [emit.as_shape(p, unknown) if is_unranked(p.type) else p for p in op.operands[1:]]
    scale, zero_point = (parameter.type for parameter in parameters)
    merged = infer_type(value.type, scale, zero_point, axes, element_of(value.type))
    sizes = [shape_of(merged)[axis] for axis in axes]
    indexed = [Indexed(emit.as_shape(parameter, sizes), axes) for parameter in parameters]
    return emit.elementwise(emit.as_type(value, merged), element, body, *indexed)


def check_constant_scale(scale: SSAValue) -> None:
    if (values := constant_value(scale)) is None:
        return
    values = without_repeats(values).astype(np.float64)
    invalid = values[~((values > 0) & np.isfinite(values))]
    if invalid.size:
        raise ValueError(f"scale {invalid[0]:g} must be finite and positive")
