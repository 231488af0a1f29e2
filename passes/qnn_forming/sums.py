"""A float tensor as a clamped sum of scaled integer tensors."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Attribute, Operation, SSAValue

from quantdialect.analysis.mismatch import Mismatch
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import is_tensor
from quantdialect.builder.values import constant_value
from quantdialect.dialect.qnn.base import Rescaling, RescalingOp
from quantdialect.params import Storage
from quantdialect.support.arrays import Array
from quantdialect.support.elements import compact, without_repeats

_MAX_TERMS = 8
_MAX_TABLE_ELEMENTS = 2**26

_BiasKey = tuple[Operation, tuple[int, ...], bytes]
"""A product, and the shape and the bytes of a bias."""


class Unfusable(Mismatch):
    """The reason why an op has no integer form."""


class Candidate(NamedTuple):
    """An op that would compute a term's codes and round them too, if the term has `scale`."""

    scale: Array
    """A table along the axes of the codes."""
    build: Callable[[Emitter, Attribute, Rescaling], RescalingOp]
    divisor: Array | int = 1
    """What an average divides its sums by."""


@dataclass(frozen=True)
class ScaledTensor:
    """One term of a sum: `(codes - zero_point) * scale`. The two arrays have the sum's rank."""

    codes: SSAValue | Array
    """Plain integers, as an array if they are constant."""
    axes: tuple[int | None, ...]
    """The axis of the sum that each axis of the codes is, or None where it is read at 0."""
    storage: Storage
    expressed: AnyFloat
    low: int
    high: int
    zero_point: Array
    scale: Array
    is_plain: bool = False
    """Whether the grid is still that of a `dcast`, but perhaps for its sign."""
    is_rounded: bool = False
    """Whether the codes are only within one step of the value."""
    origins: tuple[Candidate, ...] = ()

    @property
    def rank(self) -> int:
        return self.scale.ndim

    @property
    def centered_range(self) -> tuple[int, int]:
        return self.low - int(self.zero_point.max()), self.high - int(self.zero_point.min())

    @property
    def magnitude(self) -> int:
        low, high = self.centered_range
        return max(-low, high)

    def constant(self) -> Array | None:
        """Gives constant codes, with an axis for each axis of the sum."""
        if isinstance(self.codes, SSAValue):
            return None
        return moved(self.codes, self.axes, self.rank)

    def moved(self, targets: Sequence[int | None], rank: int) -> "ScaledTensor":
        axes = tuple(None if axis is None else targets[axis] for axis in self.axes)
        zero_point, scale = (moved(a, targets, rank) for a in (self.zero_point, self.scale))
        return replace(self, axes=axes, zero_point=zero_point, scale=scale)

    def on(self, codes: SSAValue | Array) -> "ScaledTensor":
        """Gives the same grid on other codes, whose axes are those of the sum."""
        return replace(self, codes=codes, axes=tuple(range(self.rank)), origins=())

    def has_grid_of(self, other: "ScaledTensor") -> bool:
        return (
            self.storage.name == other.storage.name
            and np.array_equal(self.scale, other.scale)
            and np.array_equal(self.zero_point, other.zero_point)
        )


@dataclass(frozen=True)
class AffineSum:
    """A float value as `clamp(sum(terms) + offset, low, high)`. Without terms it is a constant."""

    terms: tuple[ScaledTensor, ...]
    offset: Array
    low: float = -math.inf
    high: float = math.inf
    padding_for_max: tuple[tuple[int, int], ...] = ()
    """Padding of -infinity on each axis. It is held as the lowest code, so it needs a maximum."""

    @staticmethod
    def of(term: ScaledTensor) -> "AffineSum":
        return AffineSum((term,), np.zeros([1] * term.rank))

    @staticmethod
    def of_constant(values: Array) -> "AffineSum":
        return AffineSum((), without_repeats(values))

    @property
    def is_clamped(self) -> bool:
        return (self.low, self.high) != (-math.inf, math.inf)

    @property
    def plain_term(self) -> ScaledTensor | None:
        """The term of a value that is only dequantized, moved and perhaps clamped."""
        if len(self.terms) != 1 or self.offset.any():
            return None
        (term,) = self.terms
        return term if term.is_plain and (term.scale > 0).all() else None

    @property
    def scalar(self) -> float | None:
        """The value of a constant whose elements are all equal."""
        if any(isinstance(term.codes, SSAValue) for term in self.terms):
            return None
        _, offset = self.without_constant_terms()
        if (offset := compact(offset)).size != 1:
            return None
        return min(max(offset.item(), self.low), self.high) if self.is_clamped else offset.item()

    def without_constant_terms(self) -> tuple[list[ScaledTensor], Array]:
        """Gives the terms that vary, and the offset with the others in it."""
        terms, offset = list[ScaledTensor](), self.offset.astype(np.float64)
        for term in self.terms:
            if (codes := term.constant()) is None:
                terms.append(term)
            else:
                steps = compact(codes).astype(np.int64) - term.zero_point
                offset = _combined(np.add, offset, _combined(np.multiply, steps, term.scale))
        return terms, np.asarray(offset)

    def moved(self, targets: Sequence[int | None], rank: int) -> "AffineSum":
        """Moves axis `i` of the sum to axis `targets[i]`, or reads it at 0 for None."""
        terms = tuple(term.moved(targets, rank) for term in self.terms)
        return replace(self, terms=terms, offset=moved(self.offset, targets, rank))

    def reshaped(
        self, move: Callable[[ScaledTensor], ScaledTensor], reshape: Callable[[Array], Array]
    ) -> "AffineSum":
        return replace(self, terms=tuple(map(move, self.terms)), offset=reshape(self.offset))

    def plus(self, other: "AffineSum") -> "AffineSum":
        if self.is_clamped or other.is_clamped:
            raise Unfusable("it adds to a clamped value that is not quantized first")
        terms = self.terms + other.terms
        # Short sums stay as written, since a runtime's Add of a tensor to itself has two inputs.
        if len(terms) > _MAX_TERMS and len(terms := _collected(terms)) > _MAX_TERMS:
            raise Unfusable(f"it sums more than {_MAX_TERMS} quantized tensors")
        return AffineSum(terms, _combined(np.add, self.offset, other.offset))

    def times(self, factor: Array) -> "AffineSum":
        if self.is_clamped and (factor.size > 1 or factor.item() <= 0):
            raise Unfusable("it scales a clamped value that is not quantized first")
        is_sign = factor.size == 1 and abs(factor.item()) == 1
        terms = tuple(
            replace(
                term,
                scale=compact(_combined(np.multiply, term.scale, factor)),
                is_plain=term.is_plain and is_sign,
            )
            for term in self.terms
        )
        stretch = float(factor.item()) if self.is_clamped else 1
        offset = _combined(np.multiply, self.offset, factor)
        return AffineSum(terms, offset, self.low * stretch, self.high * stretch)

    def clamped(self, low: float = -math.inf, high: float = math.inf) -> "AffineSum":
        if not self.terms:
            return AffineSum.of_constant(np.clip(self.offset.astype(np.float64), low, high))
        new_low, new_high = (min(max(bound, low), high) for bound in (self.low, self.high))
        return replace(self, low=new_low, high=new_high)


@dataclass
class FormingState:
    """The pass's options, and what it has learned so far."""

    runtime: str | None
    double_rounding: bool
    sums: dict[SSAValue, AffineSum] = field(default_factory=dict[SSAValue, AffineSum])
    ranges: dict[SSAValue, tuple[int, int]] = field(default_factory=dict[SSAValue, tuple[int, int]])
    """The least and greatest of codes that were made here."""
    length_checks: dict[Operation, SSAValue] = field(default_factory=dict[Operation, SSAValue])
    """Each assertion about a loop, which must go if the loop does."""
    biased: dict[_BiasKey, ScaledTensor] = field(default_factory=dict[_BiasKey, ScaledTensor])
    """The sums of products that have been given a bias, so that none is computed twice."""
    products: dict[Operation, Operation] = field(default_factory=dict[Operation, Operation])
    """The float loop that each `qnn` product stands for."""
    in_floats: set[Operation] = field(default_factory=set[Operation])
    """The ops that the runtime computes as they are, though it has a kernel for their like."""
    real_results: set[Operation] = field(default_factory=set[Operation])
    """The ends of the matrix products whose integer sums the runtime turns into floats."""

    def padded_sum(self, value: SSAValue) -> AffineSum:
        if value in self.sums:
            return self.sums[value]
        if not is_tensor(value.type) and (constant := constant_value(value)) is not None:
            return AffineSum.of_constant(constant)
        raise Unfusable("it has an operand that is neither dequantized nor constant")

    def sum(self, value: SSAValue) -> AffineSum:
        if (linear := self.padded_sum(value)).padding_for_max:
            raise Unfusable("it reads padding of -infinity")
        return linear


def moved(values: Array, targets: Sequence[int | None], rank: int) -> Array:
    if list(targets) == list(range(rank)):
        return values
    if values.size == 1 and len({*targets}) == len(targets):
        return values.reshape([1] * rank)
    values = values[(*(0 if target is None else slice(None) for target in targets), ...)]
    kept = [target for target in targets if target is not None]
    if len(set(kept)) != len(kept):
        raise Unfusable("it reads a diagonal")
    ordered = values.transpose(np.argsort(kept).tolist())
    return np.expand_dims(ordered, [axis for axis in range(rank) if axis not in kept])


def _collected(terms: Sequence[ScaledTensor]) -> tuple[ScaledTensor, ...]:
    """Adds up the scales of terms with the same codes, as `a + (b - a) * share` has them."""
    distinct: dict[object, ScaledTensor] = {}
    for term in terms:
        key = id(term.codes), term.axes, term.zero_point.shape, term.zero_point.tobytes()
        if (earlier := distinct.get(key)) is not None:
            scale = _combined(np.add, earlier.scale, term.scale)
            term = replace(term, scale=scale, is_plain=False, origins=())
        distinct[key] = term
    return tuple(distinct.values())


def _combined(operation: np.ufunc, a: Array, b: Array) -> Array:
    if math.prod(np.broadcast_shapes(a.shape, b.shape)) > _MAX_TABLE_ELEMENTS:
        raise Unfusable("its constants would be too large")
    with np.errstate(all="ignore"):
        return np.asarray(operation(a.astype(np.float64), b.astype(np.float64)))
