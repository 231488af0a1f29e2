"""From a sum of terms to the codes of a `qcast`, in fixed point."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter, LoopOperand, Table
from quantdialect.dialect import QuantizeCastOp, StorageCastOp
from quantdialect.params import quantize_multiplier
from quantdialect.passes.fusion.linear import Linear, Term, Unfusable, compact, integer_type
from quantdialect.passes.fusion.terms import parameters_of
from quantdialect.semantics.fixed_point import apply_scale
from quantdialect.support.elements import Array

# Several terms are summed in units of 2^-12 of a code, and rounded once.
_FRACTION_BITS = 12
_MAX_OUTPUT_BITS = 16


@dataclass(frozen=True)
class _Scaled:
    """A term times a real factor."""

    term: Term
    mantissas: Array
    shifts: Array
    excess_bits: int
    bound: int

    @staticmethod
    def of(term: Term, factors: Array) -> "_Scaled":
        distinct, places = np.unique(np.abs(factors), return_inverse=True)
        try:
            table = np.array([quantize_multiplier(factor) for factor in distinct.tolist()])
        except ValueError as error:
            raise Unfusable(f"its {error}") from None
        mantissas, shifts = (column[places].reshape(factors.shape) for column in table.T)
        low, high = term.centered_range
        integer_type(low, high)
        excess_bits = max(0, max(-low - 1, high).bit_length() - 31)
        bound = math.ceil(max(-low, high) * distinct[-1]) + 1
        if excess_bits > shifts.min() or bound > 2**58:
            raise Unfusable("its scaled sums could overflow 64 bits")
        return _Scaled(
            term, np.where(factors < 0, -mantissas, mantissas), shifts, excess_bits, bound
        )

    @property
    def is_identity(self) -> bool:
        return bool(((self.mantissas == 1 << 30) & (self.shifts == 30)).all())

    def operands(self) -> list[LoopOperand]:
        tables = [
            None if self.is_identity else Table(t, i32) for t in (self.mantissas, self.shifts)
        ]
        return [*self.term.operands(i64 if self.excess_bits else i32), *tables]

    def value(self, emit: Emitter, scalars: Sequence[SSAValue | None], double: bool) -> SSAValue:
        code, zero_point, mantissa, shift = scalars
        assert code is not None
        x = self.term.centered(emit, code, zero_point, i64 if self.excess_bits else i32)
        if mantissa is None or shift is None:
            return x
        x, mantissa, shift = (emit.convert(value, i64) for value in (x, mantissa, shift))
        return apply_scale(
            emit, x, mantissa, shift, double_rounding=double, excess_bits=self.excess_bits
        )


def requantize(
    emit: Emitter, op: QuantizeCastOp, linear: Linear, double_rounding: bool
) -> SSAValue:
    quantized, scale, zero_point = parameters_of(op.result)
    storage = quantized.storage
    if not op.rounding_mode().is_nearest:
        raise Unfusable(f"it rounds {op.rounding_mode()}, and fixed point rounds to nearest")
    if storage.bits > _MAX_OUTPUT_BITS:
        raise Unfusable(f"its codes have more than {_MAX_OUTPUT_BITS} bits")
    terms, offset = linear.without_constant_terms()
    if not terms:
        raise Unfusable("it quantizes a constant")
    if not (np.abs(offset / scale) < 2**40).all():
        raise Unfusable("its bias is not finite, or is beyond 2^40 codes")

    if (term := _with_bias(terms, offset, scale)) is not None:
        parts, fraction_bits, constant = [_Scaled.of(term, term.scale / scale)], 0, zero_point
    else:
        fraction_bits, unit = _FRACTION_BITS, scale / 2**_FRACTION_BITS
        parts = [_Scaled.of(term, term.scale / unit) for term in terms]
        half = 1 << (fraction_bits - 1)
        constant = np.rint(offset / unit).astype(np.int64) + (zero_point << fraction_bits) + half
    reach = sum(part.bound for part in parts) + int(np.abs(constant).max())
    type = integer_type(-reach, reach, at_least=32)
    lowest, highest = (
        np.clip(np.rint(bound / scale) + zero_point, storage.min, storage.max).astype(np.int64)
        for bound in (linear.low, linear.high)
    )

    def body(emit: Emitter, low: SSAValue, high: SSAValue, *scalars: SSAValue | None) -> SSAValue:
        total, *rest = scalars
        for number, part in enumerate(parts):
            value = part.value(emit, rest[4 * number : 4 * number + 4], double_rounding)
            value = emit.convert(value, type)
            total = value if total is None else emit.add(value, total)
        assert total is not None
        total = emit.shift_right(total, fraction_bits) if fraction_bits else total
        return emit.convert(emit.clamp(total, low, high), quantized.storage_type)

    operands: list[LoopOperand] = [Table(compact(lowest), type), Table(compact(highest), type)]
    operands.append(Table(compact(constant), type) if constant.any() else None)
    operands += [operand for part in parts for operand in part.operands()]
    codes = emit.map(emit.sizes(op.input), quantized.storage_type, body, *operands)
    return emit.value(StorageCastOp(codes, op.result.type))


def _with_bias(terms: Sequence[Term], offset: Array, scale: Array) -> Term | None:
    """A lone term with the offset as part of its zero point, if that moves it by under 1/4 code."""
    if len(terms) != 1 or not terms[0].scale.all():
        return None
    (term,) = terms
    bias = np.rint(offset / term.scale)
    if (np.abs(bias) >= 2**53).any() or (np.abs(bias * term.scale - offset) > scale / 4).any():
        return None
    return replace(term, zero_point=compact(term.zero_point - bias.astype(np.int64)))
