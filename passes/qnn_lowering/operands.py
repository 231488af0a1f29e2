"""From an op's operands and result type to what its formula takes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from xdsl.ir import Attribute, SSAValue

from quantdialect.analysis.constants import read_codes
from quantdialect.builder.broadcasting import broadcast_sizes
from quantdialect.builder.emitter import Emitter, Indexed, Size
from quantdialect.builder.formulas import FormulaEmitter, apply_formula
from quantdialect.builder.shapes import element_of, is_tensor
from quantdialect.dialect.base import is_set
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.qnn import AccumulatorType
from quantdialect.dialect.qnn.base import RescalingOp
from quantdialect.dialect.qnn.types import grids_of
from quantdialect.rewriting.casts import codes_of
from quantdialect.semantics.codes import Codes, Target, integer_type
from quantdialect.semantics.runtimes import arithmetic_named
from quantdialect.semantics.runtimes.arithmetic import Arithmetic
from quantdialect.semantics.runtimes.exact import ExactArithmetic
from quantdialect.semantics.runtimes.own import OwnArithmetic
from quantdialect.support.arrays import Array
from quantdialect.support.elements import without_offset, without_repeats


@dataclass(frozen=True)
class Lowering:
    emit: Emitter
    sums: Mapping[SSAValue, Codes]
    """The accumulators lowered so far, as they were before their zero points were subtracted."""

    def codes(self, operand: SSAValue) -> Codes:
        """Describes an operand's whole tensor, with its values if it is constant."""
        if operand in self.sums:
            return self.sums[operand]
        codes = any_codes(codes_of(self.emit, operand), operand.type)
        return with_constant(codes, read_codes(operand))


def with_constant(codes: Codes, constant: Array | None) -> Codes:
    """Notes the elements of a constant, and narrows the range to theirs."""
    if constant is None or not constant.size:
        return codes
    distinct = without_repeats(constant := without_offset(constant, codes.zero_point))
    return replace(codes, low=int(distinct.min()), high=int(distinct.max()), constant=constant)


def any_codes(value: SSAValue, type: Attribute) -> Codes:
    """Describes plain integers of which only their quantized type is known."""
    storage, scale, zero_point = grids_of(type)
    # An scast can put any code into a narrowed `quant` type.
    is_sum = isinstance(element_of(type), AccumulatorType)
    low, high = (storage.min, storage.max) if is_sum else storage.full_range
    low, high = low - int(zero_point.max()), high - int(zero_point.min())
    return Codes(value, storage, scale, zero_point, low, high)


def each(
    emit: Emitter,
    formula: Callable[..., SSAValue],
    *operands: Codes,
    shapes: Sequence[Sequence[Size]] = (),
) -> SSAValue:
    """
    Emits a loop that calls `formula(emit, *codes)` on one element of each operand. The operands
    broadcast with each other and with `shapes`.
    """
    values = [operand.value for operand in operands]
    sizes, indices = broadcast_sizes(*map(emit.sizes, values), *shapes)

    def of_scalars(emit: FormulaEmitter, *scalars: SSAValue) -> SSAValue:
        pairs = zip(operands, scalars, strict=True)
        return formula(emit, *(replace(operand, value=scalar) for operand, scalar in pairs))

    inputs = map(Indexed, values, indices)
    return apply_formula(emit, sizes if is_tensor(values[0].type) else None, of_scalars, *inputs)


def centered(emit: Emitter, codes: Codes, type: Attribute | None = None) -> SSAValue:
    """Emits the tensor of `value - zero_point`, by default in the narrowest signed type."""
    type = type or integer_type(codes.low, codes.high)
    if (
        codes.storage.is_signed
        and not codes.zero_point.any()
        and element_of(codes.value.type) == type
    ):
        return codes.value

    def formula(emit: FormulaEmitter, x: Codes) -> SSAValue:
        return x.centered(emit, type)

    return each(emit, formula, codes)


def target_of(op: RescalingOp) -> Target:
    return Target(*grids_of(op.result.type), op.clamp)


def check_gives_codes(op: RescalingOp, element: Attribute) -> None:
    """Refuses a plug-in's formula whose result is not of the type that stores the op's codes."""
    if element != (stored := element_of(storage_of(op.result.type))):
        raise ValueError(
            f"the formula of {op.runtime} gives {element} for codes of {stored}, "
            "so end it with to.saturate"
        )


def arithmetic_of(op: RescalingOp) -> Arithmetic:
    arithmetic = own_arithmetic_of(op) if op.runtime is None else arithmetic_named(op.runtime)
    return arithmetic if op.part_of is None else arithmetic.inside(op.part_of)


def own_arithmetic_of(op: RescalingOp) -> OwnArithmetic:
    if op.rounding is not None:
        return ExactArithmetic(mode=op.rounding, add_before_rounding=is_set(op.add_before_rounding))
    return OwnArithmetic(double_rounding=is_set(op.double_rounding))
