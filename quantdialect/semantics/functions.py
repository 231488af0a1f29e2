"""The parts of softmax, activations and resizing that are our own, or that all runtimes share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import SSAValue

from quantdialect.builder.activations import gelu, logistic
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.params.functions import Activation, Function
from quantdialect.semantics.codes import Codes, Target, integer_type
from quantdialect.support.arrays import Array

_MATH_OPS = {
    Function.ABS: math_ops.AbsFOp,
    Function.EXP: math_ops.ExpOp,
    Function.LOG: math_ops.LogOp,
    Function.SQRT: math_ops.SqrtOp,
}


def real_activation(emit: Emitter, x: SSAValue, activation: Activation) -> SSAValue:
    """Emits an activation of a float."""
    match activation.function:
        case Function.LOGISTIC:
            return logistic(emit, x)
        case Function.TANH:
            return emit.apply(math_ops.TanhOp, x)
        case Function.HARD_SWISH:
            return emit.div(emit.mul(x, emit.clamp(emit.add(x, 3), 0, 6)), 6)
        case Function.LEAKY_RELU:
            return real_prelu(emit, x, emit.constant(activation.alpha, x.type))
        case Function.ELU:
            return emit.select(emit.compare("olt", x, 0), emit.apply(math_ops.ExpM1Op, x), x)
        case Function.GELU | Function.GELU_TANH:
            return gelu(emit, x, activation.function == Function.GELU_TANH)
        case Function.RSQRT:
            return emit.div(emit.constant(1, x.type), emit.apply(math_ops.SqrtOp, x))
        case Function.ABS | Function.EXP | Function.LOG | Function.SQRT:
            return emit.apply(_MATH_OPS[activation.function], x)


def real_prelu(emit: Emitter, x: SSAValue, alpha: SSAValue) -> SSAValue:
    """Emits a PReLU of floats."""
    return emit.select(emit.compare("olt", x, 0), emit.mul(x, alpha), x)


def shift_to_nearest(emit: Emitter, x: SSAValue, bits: int) -> SSAValue:
    """x / 2^bits, with ties upward."""
    return emit.shift_right(emit.add(x, 1 << (bits - 1)), bits) if bits else x


def interpolate(emit: FormulaEmitter, knots: Array, place: SSAValue, spacing_bits: int) -> SSAValue:
    """The line between integer knots that are 2^spacing_bits apart, rounded, at `place` >= 0."""
    stored = integer_type(int(knots.min()), int(knots.max()))
    index = emit.shift_right(place, spacing_bits)
    left, right = (
        emit.convert(emit.look_up(knots, stored, at), place.type)
        for at in (index, emit.add(index, 1))
    )
    rise = emit.mul(emit.sub(right, left), emit.bit_and(place, (1 << spacing_bits) - 1))
    return emit.add(left, shift_to_nearest(emit, rise, spacing_bits))


def every_step(x: Codes) -> Array:
    """Lists `code - zero_point` for each code of the storage, from the lowest on."""
    lowest, highest = x.storage.full_range
    return np.arange(lowest, highest + 1) - x.zero_point.item()


def look_up_code(emit: FormulaEmitter, x: Codes, table: Array) -> SSAValue:
    """The i32 entry of a table that is in the order of `every_step`."""
    lowest, _ = x.storage.full_range
    return emit.look_up(table, i32, emit.sub(x.raw(emit, i32), lowest))


_KNOT_FRACTION_BITS = 8


def tabulated(
    emit: FormulaEmitter, x: Codes, function: Callable[[Array], Array], to: Target
) -> SSAValue:
    """The nearest code up to 8 bits. Above, the sparsest knots that stay within one code."""
    low, high = (bound.item() for bound in to.bounds())

    def exact(steps: Array) -> Array:
        codes = function(steps * x.scale.item()) / to.scale.item()
        return np.clip(codes, -(2**31), 2**31)

    def bounded(codes: Array) -> Array:
        return np.clip(codes + to.zero_point.item(), low, high)

    steps = every_step(x)
    if x.storage.bits <= 8:
        nearest = bounded(np.rint(exact(steps))).astype(np.int64)
        return to.saturate(emit, look_up_code(emit, x, nearest))

    # The ends where the result no longer changes need no knots.
    wanted = bounded(exact(steps))
    head, tail = (int((np.abs(side - side[0]) > 0.05).argmax()) for side in (wanted, wanted[::-1]))
    start = max(head - 1, 0)
    kept = slice(start, max(len(steps) - tail, start) + 1)
    steps, wanted = steps[kept], wanted[kept]
    first, last = int(steps[0]), int(steps[-1])

    def knots_at(bits: int) -> Array:
        # One knot is at zero, where a function may bend.
        return np.arange(first >> bits, (last >> bits) + 2) << bits

    def error(bits: int) -> float:
        places = knots_at(bits)
        return np.abs(bounded(np.interp(steps, places, exact(places))) - wanted).max()

    bits = next(bits for bits in range(16, -1, -1) if error(bits) < 0.4)
    places = knots_at(bits)
    knots = np.rint(np.ldexp(exact(places), _KNOT_FRACTION_BITS)).astype(np.int64)
    place = emit.sub(emit.clamp(x.centered(emit, i64), first, last), int(places[0]))
    result = shift_to_nearest(emit, interpolate(emit, knots, place, bits), _KNOT_FRACTION_BITS)
    return to.saturate(emit, emit.add(result, to.zero_point.item()))


@dataclass(frozen=True)
class SoftmaxSteps(ABC):
    """The steps of a softmax, between which the lowering takes a maximum and a sum."""

    x: Codes
    beta: float
    length: int
    """Of a row. It may be DYNAMIC."""
    to: Target

    @abstractmethod
    def power(self, emit: FormulaEmitter, distance: SSAValue) -> SSAValue:
        """The exponential of a code that lies `distance`, an i32, below the row's largest."""

    def powers_at_run_time(self, emit: Emitter, length: SSAValue) -> SSAValue | None:
        """Emits a tensor of the power at each distance, if those depend on a dynamic length."""
        return None

    def term(self, emit: Emitter, power: SSAValue) -> SSAValue:
        """What a power adds to the row's total, which has the same type."""
        return power

    def add_to_total(self, emit: Emitter, power: SSAValue, total: SSAValue) -> SSAValue:
        return emit.add(total, self.term(emit, power))

    @abstractmethod
    def reciprocal(self, emit: FormulaEmitter, total: SSAValue) -> SSAValue:
        """Whatever is worth computing once for a row."""

    @abstractmethod
    def share(
        self, emit: FormulaEmitter, power: SSAValue, total: SSAValue, reciprocal: SSAValue
    ) -> SSAValue:
        """The result's code. A log-softmax gets the code's distance in place of its power."""

    def log_share(
        self, emit: FormulaEmitter, distance: SSAValue, largest: SSAValue, *row: SSAValue
    ) -> SSAValue:
        """Is `share` for a log-softmax that also needs the row's largest code, an i32."""
        return self.share(emit, distance, *row)


class FloatSoftmax(SoftmaxSteps):
    """A softmax whose powers are floats, which it sums from the first element on."""

    def add_to_total(self, emit: Emitter, power: SSAValue, total: SSAValue) -> SSAValue:
        # The select changes no value. It keeps an engine from adding in another order.
        return emit.select(emit.compare("oeq", power, 0), total, emit.add(total, power))


class OwnSoftmax(SoftmaxSteps):
    """Powers have 38 fraction bits, so that a row of millions still sums to 16 good bits."""

    _BITS = 38
    _FINE_BITS = 24
    _DROPPED_BITS = 8
    """These leave a power and its total before they divide, to keep the product in 64 bits."""

    def power(self, emit: FormulaEmitter, distance: SSAValue) -> SSAValue:
        decay = self.x.scale.item() * self.beta
        farthest = (1 << self.x.storage.bits) - 1
        # From here on, a power rounds to zero.
        if (self._BITS + 2) * math.log(2) < decay * farthest:
            farthest = math.ceil((self._BITS + 2) * math.log(2) / decay)
            distance = emit.min(distance, farthest)

        def factor(index: SSAValue, distances: Array, bits: int) -> SSAValue:
            table = np.rint(np.ldexp(np.exp(-decay * distances), bits)).astype(np.int64)
            return emit.look_up(table, i64, index)

        # exp(a + b) is exp(a) * exp(b), so two small tables do for a large one.
        split = max(farthest.bit_length() - 8, 0)
        coarse_distances = np.arange((farthest >> split) + 1) << split
        coarse = factor(emit.shift_right(distance, split), coarse_distances, self._BITS)
        if not split:
            return coarse
        rest = emit.bit_and(distance, (1 << split) - 1)
        fine = factor(rest, np.arange(1 << split), self._FINE_BITS)
        return shift_to_nearest(emit, emit.mul(coarse, fine), self._FINE_BITS)

    @property
    def _shift(self) -> int:
        """The most fraction bits with which the code of 1.0 stays below 2^62."""
        _, exponent = math.frexp(1 / self.to.scale.item())
        if exponent > 30:
            raise ValueError(f"its result's scale {self.to.scale.item():g} is below 2^-30")
        return min(62 - exponent, 62)

    def reciprocal(self, emit: FormulaEmitter, total: SSAValue) -> SSAValue:
        one = emit.constant(round(math.ldexp(1 / self.to.scale.item(), self._shift)), i64)
        # Only an empty row sums to less than the power of its largest code.
        least = 1 << (self._BITS - self._DROPPED_BITS)
        return emit.div(one, emit.max(emit.shift_right(total, self._DROPPED_BITS), least))

    def share(
        self, emit: FormulaEmitter, power: SSAValue, total: SSAValue, reciprocal: SSAValue
    ) -> SSAValue:
        scaled = emit.mul(emit.shift_right(power, self._DROPPED_BITS), reciprocal)
        steps = shift_to_nearest(emit, scaled, self._shift)
        return self.to.saturate(emit, emit.add(steps, self.to.zero_point.item()))


class Taps(NamedTuple):
    """The two elements of the input between which each element of a resized axis lies."""

    below: Array
    above: Array
    weight: Array
    """Of the one above, in whatever unit the runtime has."""

    @staticmethod
    def around(places: Array, size: int) -> "Taps":
        """Finds the neighbours of `places`, with weights of the places' own float type."""
        below, above = (np.clip(end, 0, size - 1) for end in (np.floor(places), np.ceil(places)))
        return Taps(below, above, places - below)


def blend(
    corners: Sequence[SSAValue],
    weights: Sequence[SSAValue],
    between: Callable[[SSAValue, SSAValue, SSAValue], SSAValue],
) -> SSAValue:
    """
    Applies `between(below, above, weight)` along each axis. The corners' last axis varies fastest.
    """
    for weight in reversed(weights):
        pairs = zip(corners[::2], corners[1::2], strict=True)
        corners = [between(below, above, weight) for below, above in pairs]
    return corners[0]


def exact_blend(
    emit: Emitter, corners: Sequence[SSAValue], weights: Sequence[SSAValue], bits: int
) -> SSAValue:
    """Blends integers without rounding. The result gains the weights' `bits` for each axis."""

    def between(below: SSAValue, above: SSAValue, weight: SSAValue) -> SSAValue:
        rise = emit.mul(emit.sub(above, below), weight)
        return emit.add(emit.shift_left(below, bits), rise)

    return blend(corners, weights, between)
