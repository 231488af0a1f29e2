"""A float tensor as a clamped sum of scaled integer tensors."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineConstantExpr

from quantdialect.builder.emitter import Emitter, Indexed, Size, Table
from quantdialect.builder.shapes import element_of
from quantdialect.support.elements import Array, bit_width, compact, without_repeats

_MAX_TERMS = 8
_MAX_TABLE_ELEMENTS = 2**26


class Unfusable(Exception):
    """The reason why an op has no integer form."""


def integer_type(low: int, high: int, at_least: int = 8) -> IntegerType:
    """The narrowest signed machine integer that holds a range."""
    if max(-low, high) >= 2**62:
        raise Unfusable("its sums could overflow 64 bits")
    widths = (bits for bits in (8, 16, 32, 64) if bits >= at_least)
    return IntegerType(next(bits for bits in widths if max(-low - 1, high) < 1 << (bits - 1)))


@dataclass(frozen=True)
class Term:
    """`(codes - zero_point) * scale`. The two arrays have an axis for each axis of the sum."""

    codes: SSAValue | Array
    """An array if they are constant."""
    axes: tuple[int | None, ...]
    """For each axis of the codes, the axis of the sum that it is, or None if it is read at 0."""
    is_signed: bool
    low: int
    high: int
    zero_point: Array
    scale: Array

    @property
    def rank(self) -> int:
        return self.scale.ndim

    @property
    def centered_range(self) -> tuple[int, int]:
        return self.low - int(self.zero_point.max()), self.high - int(self.zero_point.min())

    def constant(self) -> Array | None:
        """Constant codes, with an axis for each axis of the sum."""
        if isinstance(self.codes, SSAValue):
            return None
        return moved(self.codes, self.axes, self.rank)

    def moved(self, targets: Sequence[int | None], rank: int) -> "Term":
        axes = tuple(None if axis is None else targets[axis] for axis in self.axes)
        zero_point, scale = (moved(a, targets, rank) for a in (self.zero_point, self.scale))
        return replace(self, axes=axes, zero_point=zero_point, scale=scale)

    def tensor(self, emit: Emitter, sizes: Sequence[Size]) -> SSAValue:
        """The codes as one tensor whose axes are those of the sum."""
        if isinstance(self.codes, SSAValue):
            if self.axes == tuple(range(self.rank)):
                return self.codes
            codes = self._indexed(self.codes)
            return emit.map(sizes, element_of(self.codes.type), lambda _, code: code, codes)
        shape = [size for size in sizes if isinstance(size, int)]
        if len(shape) != self.rank:
            raise Unfusable("it broadcasts constant codes to a dynamic size")
        values = np.broadcast_to(moved(self.codes, self.axes, self.rank), shape)
        return emit.tensor_constant(values, IntegerType(values.itemsize * 8))

    def operands(self, type: Attribute) -> tuple[Indexed | Table, Table | None]:
        """What a loop takes in order to call `centered`."""
        if (constant := self.constant()) is not None:
            return Table(constant.astype(np.int64) - self.zero_point, type), None
        assert isinstance(self.codes, SSAValue)
        zero_point = Table(self.zero_point, type) if self.zero_point.any() else None
        return self._indexed(self.codes), zero_point

    def _indexed(self, codes: SSAValue) -> Indexed:
        return Indexed(
            codes, [AffineConstantExpr(0) if axis is None else axis for axis in self.axes]
        )

    def centered(
        self, emit: Emitter, code: SSAValue, zero_point: SSAValue | None, type: Attribute
    ) -> SSAValue:
        """code - zero_point. It may wrap on the way, since `type` holds the result."""
        code = emit.convert(code, type, self.is_signed)
        return code if zero_point is None else emit.sub(code, zero_point)

    def fits(self, code: int) -> bool:
        """Whether the tensor of codes can hold another code."""
        is_value = isinstance(self.codes, SSAValue)
        bits = bit_width(element_of(self.codes.type)) if is_value else self.codes.itemsize * 8
        return 0 <= code + (self.is_signed << (bits - 1)) < 1 << bits


@dataclass(frozen=True)
class Linear:
    """`clamp(sum(terms) + offset, low, high)`. Without terms it is a constant."""

    terms: tuple[Term, ...]
    offset: Array
    low: float = -math.inf
    high: float = math.inf
    padding_for_max: tuple[tuple[int, int], ...] = ()
    """Padding of -infinity on each axis. It is held as the lowest code, so it needs a maximum."""

    @staticmethod
    def of(term: Term) -> "Linear":
        return Linear((term,), np.zeros([1] * term.rank))

    @staticmethod
    def of_constant(values: Array) -> "Linear":
        return Linear((), without_repeats(values))

    @property
    def is_clamped(self) -> bool:
        return (self.low, self.high) != (-math.inf, math.inf)

    @property
    def scalar(self) -> float | None:
        """The value of a constant whose elements are all equal."""
        terms, offset = self.without_constant_terms()
        if terms or (offset := compact(offset)).size != 1:
            return None
        return min(max(offset.item(), self.low), self.high) if self.is_clamped else offset.item()

    def without_constant_terms(self) -> tuple[list[Term], Array]:
        """The terms that vary, and the offset with the others in it."""
        terms, offset = list[Term](), self.offset.astype(np.float64)
        for term in self.terms:
            if (codes := term.constant()) is None:
                terms.append(term)
            else:
                offset = offset + (compact(codes).astype(np.int64) - term.zero_point) * term.scale
        return terms, np.asarray(offset)

    def moved(self, targets: Sequence[int | None], rank: int) -> "Linear":
        """The same sum, where axis `i` has become axis `targets[i]`, or is read at 0 for None."""
        terms = tuple(term.moved(targets, rank) for term in self.terms)
        return replace(self, terms=terms, offset=moved(self.offset, targets, rank))

    def reshaped(self, move: Callable[[Term], Term], reshape: Callable[[Array], Array]) -> "Linear":
        return replace(self, terms=tuple(map(move, self.terms)), offset=reshape(self.offset))

    def plus(self, other: "Linear") -> "Linear":
        if self.is_clamped or other.is_clamped:
            raise Unfusable("it adds to a clamped value that is not quantized first")
        if len(terms := self.terms + other.terms) > _MAX_TERMS:
            raise Unfusable(f"it sums more than {_MAX_TERMS} quantized tensors")
        return Linear(terms, _combined(np.add, self.offset, other.offset))

    def times(self, factor: Array) -> "Linear":
        if self.is_clamped and (factor.size > 1 or factor.item() <= 0):
            raise Unfusable("it scales a clamped value that is not quantized first")
        terms = tuple(replace(t, scale=_combined(np.multiply, t.scale, factor)) for t in self.terms)
        stretch = float(factor.item()) if self.is_clamped else 1
        offset = _combined(np.multiply, self.offset, factor)
        return Linear(terms, offset, self.low * stretch, self.high * stretch)

    def clamped(self, low: float = -math.inf, high: float = math.inf) -> "Linear":
        if not self.terms:
            return Linear.of_constant(np.clip(self.offset.astype(np.float64), low, high))
        new_low, new_high = (min(max(bound, low), high) for bound in (self.low, self.high))
        return replace(self, low=new_low, high=new_high)


def moved(values: Array, targets: Sequence[int | None], rank: int) -> Array:
    values = values[(*(0 if target is None else slice(None) for target in targets), ...)]
    kept = [target for target in targets if target is not None]
    if len(set(kept)) != len(kept):
        raise Unfusable("it reads a diagonal")
    ordered = values.transpose(np.argsort(kept).tolist())
    return np.expand_dims(ordered, [axis for axis in range(rank) if axis not in kept])


def _combined(operation: np.ufunc, a: Array, b: Array) -> Array:
    if math.prod(np.broadcast_shapes(a.shape, b.shape)) > _MAX_TABLE_ELEMENTS:
        raise Unfusable("its constants would be too large")
    with np.errstate(all="ignore"):
        return np.asarray(operation(a.astype(np.float64), b.astype(np.float64)))
