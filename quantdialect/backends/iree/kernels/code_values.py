"""
The 16-bit float that each code of up to 8 bits stands for.

There are so few codes that the loop's own body is run on all of them at compile time. That gives a
table, and it proves a cheaper form of the body right or wrong.
"""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from xdsl.dialects import arith, math
from xdsl.dialects.builtin import UnknownLoc, bf16, f16, f32, i8, i32
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.analysis.constants import run
from quantdialect.backends.iree.narrow_floats import encode_exact_bf16
from quantdialect.builder.emitter import Body, Emitter
from quantdialect.builder.values import constant_value
from quantdialect.support.arrays import Array

_DROPPED_BITS: dict[Attribute, int] = {f16: 13, bf16: 16}
"""How much shorter than an f32's the fraction is."""
_CONVERSIONS = (arith.SIToFPOp, arith.UIToFPOp)
_STEPS = (*_CONVERSIONS, arith.AddfOp, arith.MulfOp, arith.ConstantOp)


@dataclass(frozen=True)
class CodeValues:
    code: SSAValue
    bits: int
    is_signed: bool
    steps: Sequence[Operation]
    """The ops that follow the code. The last one gives the value."""

    @property
    def element(self) -> Attribute:
        return self.steps[-1].results[0].type

    @property
    def is_plain(self) -> bool:
        """Whether the steps are arithmetic in one 16-bit type, on nothing but the code."""
        known = {self.code, *(result for step in self.steps for result in step.results)}
        return (
            bool(self.steps)
            and all(isinstance(s, _STEPS) and known.issuperset(s.operands) for s in self.steps)
            and {step.results[0].type for step in self.steps} in ({f16}, {bf16})
        )

    def as_written(self, emit: Emitter, code: SSAValue) -> SSAValue:
        copies = {self.code: code}
        return [emit.value(step.clone(copies)) for step in self.steps][-1]

    @cached_property
    def table(self) -> Array:
        """The bits of each value, in the order of the codes' own bits."""
        return self._run(self.as_written, self.element).view(np.uint16)

    def in_f32(self) -> Block | None:
        """
        Finds steps in f32 from an i32 code to the same value, with only the roundings that some
        code needs. An f16 is then the nearest to the last result, and a bf16 is its upper half.
        """
        rounded = {step for step in self.steps if step.operands}
        if not self._is_right(rounded):
            return None
        for step in self.steps:
            if step in rounded and self._is_right(rounded - {step}):
                rounded.remove(step)
        block = Block(arg_types=[i32])
        self._widened(rounded, Emitter(InsertPoint.at_end(block), UnknownLoc()), block.args[0])
        return block

    def _is_right(self, rounded: Set[Operation]) -> bool:
        def narrowed(emit: Emitter, code: SSAValue) -> SSAValue:
            value = self._widened(rounded, emit, emit.convert(code, i32, self.is_signed))
            if self.element == f16:
                return emit.convert(value, f16)
            return emit.cast(arith.BitcastOp, encode_exact_bf16(emit, value), bf16)

        return np.array_equal(self._run(narrowed, self.element).view(np.uint16), self.table)

    def _run(self, body: Body, element: Attribute) -> Array:
        codes = np.arange(1 << self.bits)
        if self.is_signed:
            codes[len(codes) // 2 :] -= len(codes)

        def each(emit: Emitter, codes: SSAValue) -> SSAValue:
            return emit.elementwise(codes, element, body)

        return run(each, (codes.astype(np.int8), i8))

    def _widened(self, rounded: Set[Operation], emit: Emitter, code: SSAValue) -> SSAValue:
        values = {self.code: code}
        for step in self.steps:
            operands = [values[operand] for operand in step.operands]
            factor = constant_value(step.operands[1]) if isinstance(step, arith.MulfOp) else None
            if (number := constant_value(step.results[0])) is not None:
                value = emit.constant(number.item(), f32)
            elif step in rounded and factor is not None:
                value = self._rounded(emit, operands[0], factor.item())
            else:
                kind = arith.SIToFPOp if isinstance(step, _CONVERSIONS) else type(step)
                value = emit.value(kind.create(operands=operands, result_types=[f32]))
                value = self._rounded(emit, value, 1) if step in rounded else value
            values[step.results[0]] = value
        return values[self.steps[-1].results[0]]

    def _rounded(self, emit: Emitter, x: SSAValue, factor: float) -> SSAValue:
        """
        Rounds `x * factor` to 16 bits in two instructions: a large multiple of it is added, which
        pushes the other bits out, and is taken off again. That may overflow, and loses the sign
        of -0.
        """
        large = factor * 2.0 ** _DROPPED_BITS[self.element]
        return emit.apply(math.FmaOp, x, -large, emit.mul(x, large + factor))
