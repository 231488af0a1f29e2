"""The arithmetic of the ops that name a `rounding`: the exact result, rounded once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from xdsl.ir import SSAValue

from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.params.floats import lowest_bit
from quantdialect.params.rounding import Rounding
from quantdialect.semantics.codes import Codes, Target, integer_type
from quantdialect.semantics.rounding import round_quotient
from quantdialect.semantics.runtimes.arithmetic import Average
from quantdialect.semantics.runtimes.own import OwnArithmetic, without_constants
from quantdialect.support.arrays import Array


@dataclass(frozen=True)
class ExactArithmetic(OwnArithmetic):
    """Counts in the largest power of two that every scale is a multiple of, so nothing is lost."""

    mode: Rounding = Rounding.NEAREST_EVEN
    add_before_rounding: bool = False

    def average_pool(self, emit: FormulaEmitter, of: Average, to: Target) -> SSAValue:
        return self._quotient(emit, [of.total], np.zeros(()), of.count, to)

    def weighted_sum(
        self, emit: FormulaEmitter, terms: Sequence[Codes], to: Target, offset: Array | None = None
    ) -> SSAValue:
        return self._quotient(emit, *without_constants(terms, offset), np.ones(()), to)

    def _quotient(
        self, emit: FormulaEmitter, terms: Sequence[Codes], offset: Array, count: Array, to: Target
    ) -> SSAValue:
        """Emits the code of `(sum(terms) + offset) / count`."""
        unit = lowest_bit(to.scale, offset, *(term.scale for term in terms))
        before = to.zero_point * self.add_before_rounding
        divisor, factors = to.scale / unit * count, [term.scale / unit for term in terms]
        constant = offset / unit + before * divisor
        reach = np.abs(constant) + divisor + np.abs(to.zero_point)
        for term, factor in zip(terms, factors, strict=True):
            reach = reach + np.abs(factor) * max(-term.low, term.high, 1)
        if not (reach < 2**62).all():
            raise ValueError("its exact sums could overflow 64 bits")
        type = integer_type(0, max(int(reach.max()), to.storage.max), at_least=32)

        def scaled(term: Codes, factor: Array) -> SSAValue:
            x = term.centered(emit, type)
            return emit.mul(x, emit.table(_whole(factor), type)) if (factor != 1).any() else x

        def plus(x: SSAValue, table: Array) -> SSAValue:
            return emit.add(x, emit.table(_whole(table), type)) if table.any() else x

        def code(dividend: SSAValue, divisor: Array) -> SSAValue:
            steps = round_quotient(emit, dividend, _whole(divisor), self.mode)
            return plus(steps, to.zero_point - before)

        result = code(plus(reduce(emit.add, map(scaled, terms, factors)), constant), divisor)
        if all((bound / to.scale == np.floor(bound / to.scale)).all() for bound in to.clamp):
            return to.saturate(emit, result)
        # A bound between two codes is rounded too. Quarters tell a tie from either side of it.
        wide = integer_type(0, 2**62)
        result, type = emit.convert(result, wide), wide
        halves = (np.clip(2 * bound / to.scale, -(2**40), 2**40) + 2 * before for bound in to.clamp)
        quarters = (emit.table(_whole(np.floor(each) + np.ceil(each)), wide) for each in halves)
        low, high = (code(each, np.array(4)) for each in quarters)
        result = emit.clamp(result, low, high)
        return replace(to, clamp=(-np.inf, np.inf)).saturate(emit, result)


def _whole(values: Array) -> Array:
    return np.asarray(values).astype(np.int64)
