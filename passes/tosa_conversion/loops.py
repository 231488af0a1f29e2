"""Standard ops on integers, as terms: moves, elementwise loops and reductions."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import numpy as np
from xdsl.dialects import arith, cf, tensor
from xdsl.dialects.builtin import i32
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.constants import splat_of
from quantdialect.analysis.moves import Move, Movement
from quantdialect.analysis.rearrangements import (
    Broadcast,
    Concat,
    Gather,
    Pad,
    Rearrangement,
    Reshape,
    Slice,
    Transpose,
    aligned,
    rearranged_by,
    result_loops,
    shape_after,
)
from quantdialect.analysis.walk import Unwritable, Walk, stored
from quantdialect.builder.shapes import Shape, element_of, shape_of
from quantdialect.builder.structured import Structured
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.qnn.types import grids_of
from quantdialect.passes.tosa_conversion.scalars import held, integer_bits, scalar_term
from quantdialect.passes.tosa_conversion.selection import Selector
from quantdialect.passes.tosa_conversion.tensors import sizes_of
from quantdialect.passes.tosa_conversion.terms import Term, TermKind, apply, constant, look_up

_REDUCTIONS = {
    "arith.addi": (TermKind.ADD, True),
    "arith.maxsi": (TermKind.MAX, True),
    "arith.minsi": (TermKind.MIN, True),
    "arith.maxui": (TermKind.MAX, False),
    "arith.minui": (TermKind.MIN, False),
    "arith.ori": (TermKind.MAX, False),
    "arith.andi": (TermKind.MIN, False),
}
"""The step of each op that may combine a reduction's elements, and whether it reads a sign."""


class TermReader:
    """Knows the term of each value so far, and finds that of a standard op's result."""

    def __init__(self, walk: Walk, select: Selector):
        self.walk, self.select, self.emit = walk, select, select.emit
        self.terms: dict[SSAValue, Term] = {}

    def term(self, value: SSAValue) -> Term:
        """A value's bits as `held` reads them. The term broadcasts to the value's shape."""
        bits = integer_bits(storage_of(value.type))
        if (value := stored(value)) not in self.terms:
            if (values := self.walk.constant(value)) is None:
                raise Unwritable("it reads a tensor that has no values")
            self.terms[value] = held(constant(values), bits)
        return self.terms[value]

    def codes(self, value: SSAValue) -> Term:
        """A quantized value's codes, which are signed or not as its type says."""
        storage, term = grids_of(value.type).storage, self.term(value)
        return term.wrapped(storage.bits) if storage.is_signed else term.unsigned(storage.bits)

    def read(self, op: Operation) -> Term:
        """Finds the term of the one result of a standard op."""
        if len(op.results) != 1:
            raise Unwritable("TOSA's integer profile has no such op")
        move, loop = Move.of(op), Structured.of(op)
        integer_bits(storage_of(op.results[0].type))
        if move and (move.kind is not Movement.GATHER or move.constant_indices() is not None):
            source, steps = rearranged_by(op) or (move.sources[0], [])
            return self.rearranged(self.term(source), shape_of(source.type), steps)
        if loop:
            return self._loop(loop)
        if isinstance(op, tensor.ExtractOp):
            return self._element(op.tensor, [*map(self.term, op.indices)])
        if isinstance(op, tensor.SplatOp | tensor.FromElementsOp) and len(op.operands) == 1:
            return self.term(op.operands[0])
        if op.name.startswith(("arith.", "math.")):
            return scalar_term(op, self.term)
        raise Unwritable("TOSA's integer profile has no such op")

    def rearranged(self, term: Term, shape: Shape, steps: Sequence[Rearrangement]) -> Term:
        for step in steps:
            term, shape = self._after(step, term, shape), shape_after(step, shape)
        return term

    def _after(self, step: Rearrangement, term: Term, shape: Shape) -> Term:
        emit, result = self.emit, shape_after(step, shape)

        def moved(move: Callable[[SSAValue], SSAValue]) -> Term:
            return term if term.number is not None else self.select.moved(move, (term, shape))

        match step:
            case Reshape() if result[len(result) - len(shape) :] == shape:
                return term
            case Reshape():
                return moved(partial(emit.reshape, shape=result))
            case Broadcast():
                return term
            case Transpose():
                return moved(partial(emit.transpose, order=step.order))
            case Slice():
                return moved(partial(self._slice, _static(step.starts), result, step.strides))
            case Pad():
                return self._padded(term, shape, step)
            case Concat():
                others = [(self.term(other), shape_of(other.type)) for other in step.others]
                return self.select.moved(partial(self._concat, step.axis), (term, shape), *others)
            case Gather():
                assert not isinstance(step.indices, SSAValue)
                return moved(partial(emit.take, axis=step.axis, indices=step.indices))

    def _concat(self, axis: int, *parts: SSAValue) -> SSAValue:
        return self.emit.concat(parts, axis)

    def _slice(
        self, starts: Sequence[int], sizes: Shape, strides: Sequence[int], x: SSAValue
    ) -> SSAValue:
        spans = [(size - 1) * stride + 1 for size, stride in zip(sizes, strides, strict=True)]
        x = self.emit.slice(x, starts, spans)
        for axis, stride in enumerate(strides):
            x = self.emit.take(x, axis, np.arange(0, spans[axis], stride))
        return x

    def _padded(self, term: Term, shape: Shape, step: Pad) -> Term:
        before, after = _static(step.before), _static(step.after)
        number, bits = splat_of(step.filler), integer_bits(storage_of(step.filler.type))
        filler = self.term(step.filler) if number is None else held(constant(number), bits)
        if filler.number is not None and max(term.bits, filler.bits) <= 32:
            return self.padded(term, shape, before, after, filler.number)
        # TOSA pads with constants only.
        is_inside = np.pad(np.ones(shape, np.int8), [*zip(before, after, strict=True)])
        return constant(is_inside).select(self.padded(term, shape, before, after, 0), filler)

    def padded(
        self, term: Term, shape: Shape, before: Sequence[int], after: Sequence[int], filler: int
    ) -> Term:
        """A term of more than 32 bits can only be padded with 0."""

        def pad(x: SSAValue, _: SSAValue) -> SSAValue:
            return self.emit.pad(x, before, after, filler)

        return self.select.moved(pad, (term, shape), (constant(filler), ()))

    def _loop(self, loop: Structured) -> Term:
        kept = result_loops(loop)
        is_ordered = kept == sorted(kept)
        order = list(range(loop.loops)) if is_ordered else [*kept, *loop.reductions]
        shape = tuple(loop.sizes[each] for each in order)
        combine, last = None, loop.yielded[0]
        if loop.reductions:
            if (accumulation := loop.accumulation()) is None:
                raise Unwritable("TOSA has no reduction of this kind")
            combine, last = accumulation
        operands = (*loop.inputs, *loop.outputs)[: len(loop.inputs) if combine else None]
        for number, (operand, argument) in enumerate(zip(operands, loop.body.args, strict=False)):
            if argument.first_use:
                steps = aligned(loop, number, order)
                term = self.rearranged(self.term(operand), shape_of(operand.type), steps)
                self.terms[argument] = term
        for op in list(loop.body.ops)[:-1]:
            if isinstance(op, linalg.IndexOp):
                axis = order.index(op.dim.value.data)
                places = np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - 1 - axis))
                self.terms[op.result] = constant(places)
            elif op is not combine and not isinstance(op, arith.ConstantOp | cf.AssertOp):
                self.terms[op.results[0]] = self.read(op)
        if combine is None:
            return self.term(last)
        return self._reduced(loop, combine, self.term(last), shape, order)

    def _reduced(
        self, loop: Structured, combine: Operation, x: Term, shape: Shape, order: list[int]
    ) -> Term:
        (output,), bits = loop.outputs, integer_bits(element_of(loop.outputs[0].type))
        is_logical = combine.name in ("arith.ori", "arith.andi")
        if combine.name not in _REDUCTIONS or (is_logical and bits > 1):
            raise Unwritable(f"TOSA has no reduction by {combine.name}")
        step, is_signed = _REDUCTIONS[combine.name]
        # Unsigned integers have the same order when they are moved into the signed range.
        offset = 0 if is_signed else 1 << (bits - 1)
        x, start = (
            each.wrapped(bits) if is_signed else each.unsigned(bits) - offset
            for each in (x, self.term(output))
        )
        axes = [*map(order.index, loop.reductions)]
        if step is TermKind.ADD:
            x = self.select.summed(x, shape, axes)
        else:
            x = self.select.extreme(step, x, shape, axes)
        reduced = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
        x = self.rearranged(x, reduced, [Reshape(shape_of(output.type))])
        return held(apply(step, x, start) + offset, bits)

    def _element(self, source: SSAValue, indices: Sequence[Term]) -> Term:
        """Reads a tensor at indices that may vary."""
        term, shape = self.term(source), shape_of(source.type)
        place = constant(0)
        for index, size in zip(indices, shape, strict=True):
            place = place * size + index.within(0, size - 1)
        if term.constant is not None:
            return look_up(np.broadcast_to(term.constant, shape).ravel(), place)

        def gather(x: SSAValue) -> SSAValue:
            flat = self.emit.reshape(x, [math.prod(sizes_of(x))])
            if place.number is not None:
                return self.emit.reshape(self.emit.slice(flat, [place.number], [1]), [])
            return self.emit.gather(flat, self.select.tensor(place, i32), 0)

        return self.select.moved(gather, (term, shape))


def _static(extents: Sequence[object]) -> Sequence[int]:
    if not all(isinstance(extent, int) for extent in extents):
        raise Unwritable("its offsets are only known at run time")
    return cast(Sequence[int], extents)
