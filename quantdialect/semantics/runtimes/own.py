"""Our own arithmetic: within one code of the real result, in integers alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import SSAValue

from quantdialect.builder.arithmetic import magnitude
from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.dialect.qnn.types import SumStorage
from quantdialect.params.functions import Activation, Resizing
from quantdialect.params.multiplier import quantize_multipliers
from quantdialect.semantics import functions
from quantdialect.semantics.codes import Codes, Target, integer_type
from quantdialect.semantics.fixed_point import apply_scale
from quantdialect.semantics.functions import SoftmaxSteps, Taps
from quantdialect.semantics.normalizations import NormSteps, OwnLogSoftmax, OwnNorm
from quantdialect.semantics.runtimes.arithmetic import Arithmetic, Average
from quantdialect.support.arrays import Array
from quantdialect.support.elements import compact

# Several terms are summed in units of 2^-12 of a code, and rounded once.
_FRACTION_BITS = 12

_DIVIDEND_BITS = 4
_RESIZE_WEIGHT_BITS = 30


@dataclass(frozen=True)
class OwnArithmetic(Arithmetic):
    """The arithmetic of the ops that name no runtime."""

    double_rounding: bool = False
    """Whether each rescaling rounds twice, as gemmlowp does."""

    def requantize(
        self, emit: FormulaEmitter, x: Codes, to: Target, kernel: str | None
    ) -> SSAValue:
        return self.weighted_sum(emit, [x], to)

    def add(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        return self.weighted_sum(emit, [a, b], to)

    def sub(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        return self.weighted_sum(emit, [a, replace(b, scale=-b.scale)], to)

    def mul(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        return self.weighted_sum(emit, [product(emit, a, b)], to)

    def div(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        """A divisor of 0 saturates the result, unless the dividend is 0 too."""
        dividend = self._in_steps(emit, a, b.scale * to.scale / 2**_DIVIDEND_BITS)
        divisor = b.centered(emit, i64)
        is_zero = emit.compare("eq", divisor, 0)
        fine = emit.apply(arith.DivSIOp, dividend, emit.select(is_zero, 1, divisor))
        endless = emit.shift_left(a.centered(emit, i64), 20)
        steps = emit.select(
            is_zero, endless, functions.shift_to_nearest(emit, fine, _DIVIDEND_BITS)
        )
        return to.saturate(emit, emit.add(steps, to.zero_point.item()))

    def squared_difference(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        unit = np.sqrt(to.scale) / 2**_FRACTION_BITS
        gap = emit.sub(self._in_steps(emit, a, unit), self._in_steps(emit, b, unit))
        gap = emit.min(magnitude(emit, gap), 2**30)
        steps = functions.shift_to_nearest(emit, emit.mul(gap, gap), 2 * _FRACTION_BITS)
        return to.saturate(emit, emit.add(steps, to.zero_point.item()))

    def _in_steps(self, emit: FormulaEmitter, x: Codes, unit: Array) -> SSAValue:
        return emit.convert(_Scaled.of(x, unit).value(emit, self.double_rounding), i64)

    def average_pool(self, emit: FormulaEmitter, of: Average, to: Target) -> SSAValue:
        return self.weighted_sum(
            emit, [replace(of.total, scale=of.total.scale * (1 / of.count))], to
        )

    def mean(self, emit: FormulaEmitter, of: Average, to: Target) -> SSAValue:
        return self.average_pool(emit, of, to)

    def sum(self, emit: FormulaEmitter, of: Average, to: Target) -> SSAValue:
        return self.weighted_sum(emit, [of.total], to)

    def prelu(self, emit: FormulaEmitter, x: Codes, alpha: Codes, to: Target) -> SSAValue:
        is_negative = emit.compare("slt", x.centered(emit, integer_type(x.low, x.high, 32)), 0)
        below = self.weighted_sum(emit, [product(emit, x, alpha)], to)
        return emit.select(is_negative, below, self.weighted_sum(emit, [x], to))

    def activation(
        self, emit: FormulaEmitter, x: Codes, activation: Activation, to: Target
    ) -> SSAValue:
        return functions.tabulated(emit, x, activation.of, to)

    def softmax(self, x: Codes, beta: float, length: int, to: Target) -> SoftmaxSteps:
        return functions.OwnSoftmax(x, beta, length, to)

    def log_softmax(self, x: Codes, length: int, to: Target) -> SoftmaxSteps:
        return OwnLogSoftmax(x, 1, length, to)

    def l2_normalize(self, x: Codes, to: Target) -> NormSteps:
        return OwnNorm(to)

    def resize_taps(self, x: Codes, resizing: Resizing) -> Taps:
        below, above, weight = Taps.around(resizing.places(np.float64), resizing.before)
        return Taps(below, above, np.rint(np.ldexp(weight, _RESIZE_WEIGHT_BITS)).astype(np.int64))

    def resize(
        self, emit: FormulaEmitter, corners: Sequence[Codes], weights: Sequence[Array], to: Target
    ) -> SSAValue:
        def between(below: SSAValue, above: SSAValue, weight: SSAValue) -> SSAValue:
            rise = emit.mul(emit.sub(above, below), weight)
            return emit.add(below, functions.shift_to_nearest(emit, rise, _RESIZE_WEIGHT_BITS))

        x = corners[0]
        bits = 30 - x.storage.bits
        fine = [emit.shift_left(corner.centered(emit, i64), bits) for corner in corners]
        value = functions.blend(fine, [emit.table(weight, i64) for weight in weights], between)
        grid = x.scale / 2**bits, np.zeros((), np.int64)
        blended = Codes(value, SumStorage.of(64), *grid, x.low << bits, x.high << bits)
        return self.weighted_sum(emit, [blended], to)

    def weighted_sum(
        self, emit: FormulaEmitter, terms: Sequence[Codes], to: Target, offset: Array | None = None
    ) -> SSAValue:
        """Emits the code of `sum(terms) + offset`. A term's scale may be negative or zero."""
        is_exact = offset is not None and all(_has_room_for_fractions(term, to) for term in terms)
        slack = to.scale / (2**_FRACTION_BITS if is_exact else 4)
        varying, offset = without_constants(terms, offset)
        if not (np.abs(offset / to.scale) < 2**40).all():
            raise ValueError("its bias is not finite, or is beyond 2^40 codes")

        if len(varying) == 1 and (lone := _with_bias(varying[0], offset, slack)) is not None:
            lone = _saturated(emit, lone, to)
            parts, fraction_bits, constant = [_Scaled.of(lone, to.scale)], 0, to.zero_point
        else:
            fraction_bits, unit = _FRACTION_BITS, to.scale / 2**_FRACTION_BITS
            parts = [_Scaled.of(term, unit) for term in varying]
            half = 1 << (fraction_bits - 1)
            constant = (
                np.rint(offset / unit).astype(np.int64) + (to.zero_point << fraction_bits) + half
            )
        reach = sum(part.bound for part in parts) + int(np.abs(constant).max())
        type = integer_type(-reach, max(reach, to.storage.max), at_least=32)

        total = emit.table(constant, type) if constant.any() else None
        for part in parts:
            value = emit.convert(part.value(emit, self.double_rounding), type)
            total = value if total is None else emit.add(value, total)
        assert total is not None
        return to.saturate(emit, emit.shift_right(total, fraction_bits) if fraction_bits else total)


def without_constants(terms: Sequence[Codes], offset: Array | None) -> tuple[list[Codes], Array]:
    """Gives the terms that vary, or else the first, and the offset with the others in it."""
    total = np.zeros(()) if offset is None else offset
    varying = [term for term in terms if term.constant is None] or list(terms[:1])
    for term in terms:
        if term.constant is not None and not any(term is other for other in varying):
            total = total + compact(term.constant) * term.scale
    return varying, total


def product_range(a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
    """Gives the least and greatest product of numbers from two ranges."""
    corners = [x * y for x in a for y in b]
    return min(corners), max(corners)


def product(emit: FormulaEmitter, a: Codes, b: Codes) -> Codes:
    """Emits the exact product of two tensors' centered codes."""
    low, high = product_range((a.low, a.high), (b.low, b.high))
    type = integer_type(low, high, at_least=32)
    value = emit.mul(a.centered(emit, type), b.centered(emit, type))
    storage = SumStorage.of(type.bitwidth)
    return Codes(value, storage, a.scale * b.scale, np.zeros((), np.int64), low, high)


def _has_room_for_fractions(term: Codes, to: Target) -> bool:
    """Whether the term is sure to fit a multiplier and 64 bits, in fractions of a code."""
    return term.storage.bits <= 32 and bool((np.abs(term.scale / to.scale) < 2**13).all())


def _with_bias(term: Codes, offset: Array, slack: Array) -> Codes | None:
    """Moves the offset into the term's zero point. None if that errs by over `slack`."""
    if not term.scale.all():
        return None
    bias = np.rint(offset / term.scale)
    if (np.abs(bias) >= 2**53).any() or (np.abs(bias * term.scale - offset) > slack).any():
        return None
    low, high = term.low + int(bias.min()), term.high + int(bias.max())
    zero_point = compact(term.zero_point - bias.astype(np.int64))
    return replace(term, zero_point=zero_point, low=low, high=high)


def _saturated(emit: FormulaEmitter, term: Codes, to: Target) -> Codes:
    """Clamps sums that may fill 64 bits, at a point where every result has long saturated."""
    if max(-term.low, term.high) < 2**58:
        return term
    steps = max(-to.storage.min, to.storage.max) + int(np.abs(to.zero_point).max()) + 1
    limit = int(min(steps / np.abs(term.scale / to.scale).min(), 2**62))
    value = emit.clamp(term.centered(emit, i64), -limit, limit)
    return Codes(value, SumStorage.of(64), term.scale, np.zeros((), np.int64), -limit, limit)


@dataclass(frozen=True)
class _Scaled:
    """A term in another unit, by fixed-point multipliers."""

    term: Codes
    mantissas: Array
    shifts: Array
    excess_bits: int
    bound: int

    @staticmethod
    def of(term: Codes, unit: Array) -> "_Scaled":
        factors = np.asarray(term.scale / unit)
        mantissas, shifts = quantize_multipliers(np.abs(factors))
        excess_bits = max(0, max(-term.low - 1, term.high).bit_length() - 31)
        bound = math.ceil(max(-term.low, term.high) * np.abs(factors).max()) + 1
        if excess_bits > min(shifts.min(), 31) or bound > 2**59:
            raise ValueError("its scaled sums could overflow 64 bits")
        mantissas = np.where(factors < 0, -mantissas, mantissas)
        return _Scaled(term, mantissas, shifts, excess_bits, bound)

    def value(self, emit: FormulaEmitter, double_rounding: bool) -> SSAValue:
        x = self.term.centered(emit, i64 if self.excess_bits else i32)
        if ((self.mantissas == 1 << 30) & (self.shifts == 30)).all():
            return x
        x, mantissa, shift = (
            emit.convert(value, i64)
            for value in (x, emit.table(self.mantissas, i32), emit.table(self.shifts, i32))
        )
        return apply_scale(
            emit, x, mantissa, shift, double_rounding=double_rounding, excess_bits=self.excess_bits
        )
