"""`qcast` and `dcast`. Per-tensor, per-axis and block types differ only in their tables."""

from collections.abc import Callable
from typing import NamedTuple

from xdsl.dialects.builtin import AnyFloat, i64
from xdsl.ir import Attribute, SSAValue

from quantdialect.builder.blocks import in_blocks
from quantdialect.builder.emitter import Body, Emitter, Table
from quantdialect.builder.shapes import element_of, is_tensor, shape_of
from quantdialect.builder.values import defining_op
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp, StorageCastOp
from quantdialect.dialect.base import ARITHMETIC_TYPES, is_set
from quantdialect.dialect.casts import kernel_of, storage_of
from quantdialect.dialect.uniform import UniformType
from quantdialect.params import Rounding
from quantdialect.params.floats import round_to
from quantdialect.params.promotion import compute_type
from quantdialect.params.rounding import Kernel
from quantdialect.passes.quant_lowering.ranks import ranked
from quantdialect.rewriting.casts import codes_of
from quantdialect.semantics import affine
from quantdialect.semantics.affine import Grid
from quantdialect.semantics.vectors import is_left_over
from quantdialect.support.elements import dtype_of, float_type_of
from quantdialect.text.dense import dense_to_array


class CastFormula(NamedTuple):
    """A formula of an element, a scale, a zero point and an inverse scale, with their tables."""

    body: Body
    scales: Table
    zero_points: Table | None
    inverse_scales: Table | None = None


def is_only_dequantized(op: QuantizeCastOp) -> bool:
    """Whether a `qcast` is lowered as part of its `dcast`: one loop, and no tensor of codes."""
    user = op.result.get_user_of_unique_use()
    return isinstance(user, DequantizeCastOp) and user.parent is op.parent


def lower_qcast(emit: Emitter, op: QuantizeCastOp, rounding: Rounding) -> SSAValue:
    quantized = uniform_element(op.result)
    codes = apply_steps(emit, op.input, quantized, quantized.storage_type, quantizer(op, rounding))
    codes = emit.as_type(codes, storage_of(op.result.type))
    return emit.value(StorageCastOp(codes, op.result.type))


def lower_dcast(emit: Emitter, op: DequantizeCastOp, rounding: Rounding) -> SSAValue:
    quantized, source = uniform_element(op.input), defining_op(op.input)
    if isinstance(source, QuantizeCastOp) and is_only_dequantized(source):
        value, steps = source.input, [quantizer(source, rounding), dequantizer(op)]
    else:
        value, steps = codes_of(emit, op.input), [dequantizer(op)]
    return apply_steps(emit, value, quantized, quantized.expressed_type, *steps)


def uniform_element(value: SSAValue) -> UniformType:
    element = element_of(value.type)
    if not isinstance(element, UniformType):
        raise ValueError(f"{element} has no scale; it must become !quant.uniform first")
    if element.expressed_type not in ARITHMETIC_TYPES:
        raise ValueError(
            f"the expressed type {element.expressed_type} is not f16, bf16, f32 or f64"
        )
    return element


def quantizer(
    op: QuantizeCastOp, rounding: Rounding, formula: Callable[..., SSAValue] = affine.quantize
) -> CastFormula:
    quantized = uniform_element(op.result)
    compute = _compute_type(quantized, dequantizing=False)
    mode, add_first = op.rounding_mode(rounding), is_set(op.add_before_rounding)

    kernel, expressed = kernel_of(op), quantized.expressed_type

    def body(
        emit: Emitter, x: SSAValue, scale: SSAValue, zero: SSAValue | None, inverse: SSAValue | None
    ) -> SSAValue:
        is_last = None
        if kernel == Kernel.RECIPROCAL_IN_EIGHTS:
            is_last = is_left_over(emit, shape_of(op.input.type), 8)
        grid = Grid(quantized.storage, compute, scale, zero, kernel, inverse, is_last)
        return formula(emit, x, grid, mode, add_first)

    tables = _tables(quantized, expressed if kernel else op.precision or compute, compute)
    inverses = None if op.inverse_scale is None else dense_to_array(op.inverse_scale)
    if kernel in (Kernel.RECIPROCAL, Kernel.RECIPROCAL_IN_EIGHTS):
        inverses = 1 / tables[0].values
    return CastFormula(body, *tables, None if inverses is None else Table(inverses, expressed))


def dequantizer(op: DequantizeCastOp) -> CastFormula:
    quantized = uniform_element(op.input)
    storage, compute = quantized.storage, _compute_type(quantized, dequantizing=True)
    zero_point_type = affine.zero_point_type(storage, compute, dequantizing=True)
    if op.kernel is not None:
        compute, zero_point_type = quantized.expressed_type, i64

    def body(
        emit: Emitter, code: SSAValue, scale: SSAValue, zero: SSAValue | None, _: None
    ) -> SSAValue:
        grid = Grid(storage, compute, scale, zero)
        return affine.dequantize(emit, code, grid, quantized.expressed_type)

    return CastFormula(body, *_tables(quantized, compute, zero_point_type))


def _compute_type(quantized: UniformType, dequantizing: bool) -> AnyFloat:
    parameters = quantized.storage, quantized.scale_array, quantized.zero_point_array
    expressed = dtype_of(quantized.expressed_type)
    return float_type_of(compute_type(expressed, *parameters, dequantizing=dequantizing))


def _tables(
    quantized: UniformType, scale_type: AnyFloat, zero_point_type: Attribute
) -> tuple[Table, Table | None]:
    scales = Table(round_to(quantized.scale_array, dtype_of(scale_type)), scale_type)
    zero_points = quantized.zero_point_array
    return scales, Table(zero_points, zero_point_type) if zero_points.any() else None


def apply_steps(
    emit: Emitter, value: SSAValue, quantized: UniformType, element: Attribute, *steps: CastFormula
) -> SSAValue:
    """Emits one loop that takes each element of `value` through `steps`."""
    value = ranked(emit, value)
    quantized.verify_container(value.type)
    blocks = quantized.blocks()
    shape = list(shape_of(value.type))
    for axis, (count, size) in blocks.items():
        shape[axis] = count * size
    value = emit.as_shape(value, shape) if is_tensor(value.type) else value

    def body(emit: Emitter, x: SSAValue, *parameters: SSAValue | None) -> SSAValue:
        for number, step in enumerate(steps):
            x = step.body(emit, x, *parameters[3 * number : 3 * number + 3])
        return x

    def convert(view: SSAValue, axes: list[int]) -> SSAValue:
        table_shape = [1] * len(shape_of(view.type))
        for axis, (count, _) in blocks.items():
            table_shape[axes[axis]] = count
        tables = [table for step in steps for table in step[1:]]
        tables = [t and Table(t.values.reshape(table_shape), t.element) for t in tables]
        return emit.elementwise(view, element, body, *tables)

    split = {axis: block for axis, block in blocks.items() if min(block) > 1}
    return in_blocks(emit, value, split, convert)
