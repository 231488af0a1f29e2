"""The steps of a log-softmax and of an L2 normalization, and our own formulas for them."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.semantics.codes import Codes, Target
from quantdialect.semantics.functions import OwnSoftmax, interpolate, shift_to_nearest

_TABLE_BITS = 10
_FINE_BITS = 20
"""A place between two knots has this many bits."""


@dataclass(frozen=True)
class NormSteps(ABC):
    """The steps of an L2 normalization, after the lowering has summed each row's squares."""

    to: Target

    @abstractmethod
    def inverse_root(self, emit: FormulaEmitter, total: SSAValue) -> SSAValue:
        """Whatever is worth computing once for a row. `total` is an i64."""

    @abstractmethod
    def normalized(
        self, emit: FormulaEmitter, x: Codes, total: SSAValue, inverse_root: SSAValue
    ) -> SSAValue:
        """The result's code."""


class OwnNorm(NormSteps):
    """Interpolates the inverse root of the total's leading bits, with 30 fraction bits."""

    def inverse_root(self, emit: FormulaEmitter, total: SSAValue) -> SSAValue:
        factor, _ = math.frexp(1 / self.to.scale.item())
        # The leading bits stand for 1 to 4.
        places = 1 + np.arange((3 << _TABLE_BITS) + 1) / (1 << _TABLE_BITS)
        knots = np.rint(np.ldexp(factor / np.sqrt(places), 30)).astype(np.int64)
        bits = _TABLE_BITS + _FINE_BITS
        leading = _with_top_at(emit, total, emit.mul(self._half_bits(emit, total), 2), bits)
        return interpolate(emit, knots, emit.sub(leading, 1 << bits), _FINE_BITS)

    def normalized(
        self, emit: FormulaEmitter, x: Codes, total: SSAValue, inverse_root: SSAValue
    ) -> SSAValue:
        _, exponent = math.frexp(1 / self.to.scale.item())
        if exponent > 29:
            raise ValueError(f"its result's scale {self.to.scale.item():g} is below 2^-29")
        product = emit.mul(x.centered(emit, i64), inverse_root)
        fine = emit.shift_right(product, self._half_bits(emit, total))
        steps = shift_to_nearest(emit, fine, min(30 - exponent, 62))
        return self.to.saturate(emit, emit.add(steps, self.to.zero_point.item()))

    def _half_bits(self, emit: Emitter, total: SSAValue) -> SSAValue:
        return emit.shift_right(_top_bit(emit, total), 1)


class OwnLogSoftmax(OwnSoftmax):
    """Subtracts the total's logarithm, which a table gives, in 2^-16 of a code."""

    def reciprocal(self, emit: FormulaEmitter, total: SSAValue) -> SSAValue:
        top, bits = _top_bit(emit, total), _TABLE_BITS + _FINE_BITS
        places = np.arange((1 << _TABLE_BITS) + 1) / (1 << _TABLE_BITS)
        knots = np.rint(np.log1p(places) * self._per_one).astype(np.int64)
        place = emit.sub(_with_top_at(emit, total, top, bits), 1 << bits)
        whole = emit.mul(emit.sub(top, self._BITS), round(math.log(2) * self._per_one))
        return emit.add(whole, interpolate(emit, knots, place, _FINE_BITS))

    def share(
        self, emit: FormulaEmitter, power: SSAValue, total: SSAValue, reciprocal: SSAValue
    ) -> SSAValue:
        # A step of the input that is worth more than this saturates the result all the same.
        per_step = round(min(self.x.scale.item() * self._per_one * 2**8, 2**44))
        below = emit.shift_right(emit.mul(emit.convert(power, i64), -per_step), 8)
        steps = shift_to_nearest(emit, emit.sub(below, reciprocal), 16)
        return self.to.saturate(emit, emit.add(steps, self.to.zero_point.item()))

    @property
    def _per_one(self) -> float:
        if (scale := self.to.scale.item()) < 2**-20:
            raise ValueError(f"its result's scale {scale:g} is below 2^-20")
        return 2**16 / scale


def _top_bit(emit: Emitter, total: SSAValue) -> SSAValue:
    """Emits floor(log2(total)) of an i64, or 0 for 0."""
    zeros = emit.apply(math_ops.CountLeadingZerosOp, emit.bit_or(total, 1))
    return emit.sub(emit.constant(63, i64), zeros)


def _with_top_at(emit: Emitter, total: SSAValue, top: SSAValue, bit: int) -> SSAValue:
    """Shifts the total, or 1 in place of 0, so that its bit `top` becomes `bit`."""
    raised = emit.shift_left(emit.max(total, 1), emit.sub(emit.constant(62, i64), top))
    return emit.shift_right(raised, 62 - bit, is_signed=False)
