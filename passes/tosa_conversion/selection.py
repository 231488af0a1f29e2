"""Choosing the TOSA ops that compute a term."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from xdsl.dialects.builtin import BoolAttr, IntegerAttr, IntegerType, i1, i8, i32
from xdsl.dialects.tosa import RoundingMode, RoundingModeAttr
from xdsl.ir import Attribute, SSAValue

from quantdialect.analysis.walk import Unwritable
from quantdialect.builder.shapes import element_of
from quantdialect.passes.tosa_conversion.bounds import Bounds
from quantdialect.passes.tosa_conversion.limbs import LIMB_BITS, Limbs, joined, limb_count
from quantdialect.passes.tosa_conversion.scalings import (
    Scaling,
    as_centered_bytes,
    as_clamped,
    as_rounding_shift,
    as_scaling,
    power_scaling,
)
from quantdialect.passes.tosa_conversion.tensors import TosaEmitter, sizes_of
from quantdialect.passes.tosa_conversion.terms import (
    Term,
    TermKind,
    apply,
    constant,
    evaluate,
    of_tensor,
    parts_of,
    total,
)
from quantdialect.semantics.codes import integer_type
from quantdialect.support.elements import bit_width

EVERY_BYTE = np.arange(-128, 128)

_Emission = Callable[[], SSAValue]


class Selector:
    """Emits terms, with the ops that an NPU would match wherever those are exact."""

    def __init__(self, emit: TosaEmitter):
        self.emit = emit
        self._limbs = Limbs(lambda term: self._native(term) is not None)
        self._tensors: dict[tuple[Term, Attribute], SSAValue] = {}

    def tensor(self, term: Term, element: IntegerType = i32) -> SSAValue:
        """Emits a term in a type that holds it, with size 1 along axes that it ignores."""
        if (key := (term, element)) not in self._tensors:
            self._tensors[key] = self._selected(term, element)
        return self._tensors[key]

    def whole(self, term: Term, shape: Sequence[int], element: IntegerType) -> SSAValue:
        return self.emit.broadcast(self.tensor(term, element), shape)

    def term(self, tensor: SSAValue, bounds: Bounds) -> Term:
        values = self.emit.values(tensor)
        return of_tensor(tensor, bounds) if values is None else constant(values)

    def moved(self, move: Callable[..., SSAValue], *parts: tuple[Term, Sequence[int]]) -> Term:
        """Applies an op that only picks elements to some terms, each of a given shape."""
        terms, shapes = [term for term, _ in parts], [shape for _, shape in parts]
        low, high = min(term.low for term in terms), max(term.high for term in terms)
        if max(term.bits for term in terms) > 32:
            count = limb_count(*terms)
            places = zip(*(self._limbs.of(term, count) for term in terms), strict=True)
            limbs = [self.moved(move, *zip(place, shapes, strict=True)) for place in places]
            return joined(limbs, low, high)
        element = integer_type(low, high)
        if len(terms) == 1 and (tensor := terms[0].tensor) is not None:
            # A move is not worth two casts.
            element = IntegerType(max(bit_width(element_of(tensor.type)), 8))
        tensors = [self.whole(term, shape, element) for term, shape in parts]
        return self.term(move(*tensors), Bounds.of(low, high))

    def summed(self, term: Term, shape: Sequence[int], axes: Sequence[int]) -> Term:
        """Emits the exact sums along some axes, which stay with size 1."""
        count = int(np.prod([shape[axis] for axis in axes]))
        sums = term * count
        if sums.bits <= 32:
            tensor = self.emit.reduce("reduce_sum", self.whole(term, shape, i32), axes)
            return self.term(tensor, sums.bounds.hull())
        if count >> (31 - LIMB_BITS):
            raise Unwritable(f"its sums of {count} terms could overflow TOSA's 32 bits")
        limbs = enumerate(self._limbs.of(term))
        places = [self.summed(limb, shape, axes) << place * LIMB_BITS for place, limb in limbs]
        return total(places).within(sums.low, sums.high)

    def extreme(
        self, kind: TermKind, term: Term, shape: Sequence[int], axes: Sequence[int]
    ) -> Term:
        """Emits the maxima or minima along some axes, which stay with size 1."""
        if term.bits > 32:
            raise Unwritable("it compares integers of more than 32 bits along an axis")
        name = "reduce_max" if kind is TermKind.MAX else "reduce_min"
        return self.moved(partial(self.emit.reduce, name, axes=axes), (term, shape))

    def _selected(self, term: Term, element: IntegerType) -> SSAValue:
        if term.constant is not None:
            return self.emit.constant(term.constant.astype(np.int64), element)
        if term.tensor is not None:
            return self.emit.cast(term.tensor, element)
        if element == i8 and (codes := self._bytes(term)) is not None:
            return codes
        if (emission := self._native(term)) is None:
            return self.tensor(joined(self._limbs.of(term), term.low, term.high), element)
        return self.emit.cast(emission(), element)

    def _native(self, term: Term) -> _Emission | None:
        """Finds how to emit a term of 32 bits without limbs."""
        if scaling := as_scaling(term):
            return lambda: self._rescale(scaling, i32, 0)
        if (rounded := as_rounding_shift(term)) and (emission := self._rounded(*rounded)):
            return emission
        is_narrow = all(each.bits <= 32 for each in (term, *term.operands))
        return (lambda: self._plain(term)) if is_narrow else None

    def _rounded(self, x: Term, bits: int) -> _Emission | None:
        """Finds the op that divides by 2^bits, with ties upward."""
        if x.bits <= 32 and bits < 32:
            return lambda: self._shift_right(x, constant(bits), rounds=True)
        if not x.operands or any(each.bits > 32 for each in x.operands) or bits > 63:
            return None
        a, b = x.operands[0], x.operands[-1]
        if x.kind is TermKind.MUL:
            return lambda: self._multiply(a, b, bits)
        if x.kind is not TermKind.LEFT or b.high >= bits:
            return None
        amount = constant(bits) - b
        if amount.high > 31:
            a, amount = a >> (amount - 1), constant(1)
        return lambda: self._shift_right(a, amount, rounds=True)

    def _plain(self, term: Term) -> SSAValue:
        kind, operands = term.kind, term.operands
        match kind:
            case TermKind.LOOK_UP if term.values is not None:
                vector = self.emit.constant(term.values.astype(np.int64), i32)
                return self.emit.gather(vector, self.tensor(operands[0]), 0)
            case TermKind.MUL:
                return self._multiply(operands[0], operands[1], 0)
            case TermKind.RIGHT:
                return self._shift_right(operands[0], operands[1].clamp(0, 31), rounds=False)
            case TermKind.LEFT:
                return self._plain(
                    apply(TermKind.WRAPPING_LEFT, operands[0], operands[1].clamp(0, 31))
                )
            case TermKind.SELECT:
                tensors = self.tensor(operands[0], i1), *map(self.tensor, operands[1:])
                return self.emit.elementwise(kind, tensors, i32)
            case _:
                element = i1 if kind in (TermKind.GREATER, TermKind.EQUAL) else i32
                return self.emit.elementwise(kind, [*map(self.tensor, operands)], element)

    def _multiply(self, a: Term, b: Term, shift: int) -> SSAValue:
        factors = self.tensor(a), self.tensor(b)
        return self.emit.elementwise("mul", factors, i32, self.emit.constant([shift], i8))

    def _shift_right(self, x: Term, bits: Term, rounds: bool) -> SSAValue:
        operands = self.tensor(x), self.tensor(bits)
        return self.emit.elementwise(
            TermKind.RIGHT, operands, i32, round=BoolAttr.from_bool(rounds)
        )

    def _bytes(self, term: Term) -> SSAValue | None:
        """Emits a term of 8 bits by `rescale`, `clamp` or `table`, if one of them computes it."""
        x, offset, low, high = as_clamped(term, -128, 127)
        if x.tensor is not None and element_of(x.tensor.type) == i8 and not offset:
            return self._clamp(x.tensor, low, high)
        scaling = as_scaling(x)
        if not scaling and (rounded := as_rounding_shift(x)):
            scaling = power_scaling(rounded[0], -rounded[1])
        if scaling and -128 <= offset < 128:
            return self._clamp(self._rescale(scaling, i8, offset), low, high)
        if (codes := _only_bytes_in(term)) is not None:
            table = evaluate(term, lambda each: EVERY_BYTE if each.tensor else np.array(each.low))
            return self.emit.op("table", [codes, self.emit.constant(table.astype(np.int64), i8)])
        return None

    def _clamp(self, codes: SSAValue, low: int, high: int) -> SSAValue:
        if (low, high) == (-128, 127):
            return codes
        return self.emit.op(
            "clamp", [codes], min_val=IntegerAttr(low, i8), max_val=IntegerAttr(high, i8)
        )

    def _rescale(self, scaling: Scaling, element: IntegerType, zero_point: int) -> SSAValue:
        """TOSA's tables run along the last axis, so those axes that vary go there."""
        emit, (codes, input_zero_point) = self.emit, as_centered_bytes(scaling.x) or (None, 0)
        x = self.tensor(codes, i8) if codes else self.tensor(scaling.x)
        mantissa, shift = np.broadcast_arrays(scaling.mantissa, scaling.shift)
        shape = np.broadcast_shapes(sizes_of(x), shift.shape if shift.size > 1 else ())
        varying = [len(shape) + axis for axis in range(-shift.ndim, 0) if shift.shape[axis] > 1]
        order = [*(axis for axis in range(len(shape)) if axis not in varying), *varying]
        x = emit.transpose(emit.broadcast(x, shape), order)
        permuted = sizes_of(x)
        if len(varying) > 1:
            x = emit.reshape(x, [*permuted[: -len(varying)], shift.size])
        tables = emit.constant(mantissa.ravel(), i32), emit.constant(shift.ravel(), i8)
        zero_points = emit.number(input_zero_point, x), emit.constant([zero_point], element)
        mode = RoundingMode.DOUBLE_ROUND if scaling.rounds_twice else RoundingMode.SINGLE_ROUND
        result = emit.op(
            "rescale",
            [x, *tables, *zero_points],
            element=element,
            scale32=BoolAttr.from_bool(True),
            rounding_mode=RoundingModeAttr(mode),
            per_channel=BoolAttr.from_bool(bool(varying)),
            input_unsigned=BoolAttr.from_bool(False),
            output_unsigned=BoolAttr.from_bool(False),
        )
        return emit.transpose(emit.reshape(result, permuted), np.argsort(order).tolist())


def _only_bytes_in(term: Term) -> SSAValue | None:
    """Finds the tensor of i8, if a term is the same function of each of its elements."""
    sources = {each.tensor for each in parts_of(term) if not each.operands and each.number is None}
    source = sources.pop() if len(sources) == 1 else None
    return source if source is not None and element_of(source.type) == i8 else None
