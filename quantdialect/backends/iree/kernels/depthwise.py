"""Depthwise convolution: the step on 16-bit numbers, with one product in each lane."""

from dataclasses import dataclass

import numpy as np

from quantdialect.backends.iree.kernels.code import Code, Value
from quantdialect.backends.iree.kernels.evaluation import Evaluation, Place
from quantdialect.backends.iree.kernels.extents import Extent
from quantdialect.backends.iree.kernels.formulas import Apply, VectorLoad
from quantdialect.backends.iree.kernels.loops import ReductionInLanes
from quantdialect.backends.iree.kernels.memory import View
from quantdialect.support.arrays import Array


def in_low_halves(weights: Array, sizes: tuple[Extent, ...], channel: int) -> VectorLoad:
    """Loads each weight with 0 beside it, which cancels the upper half of an extended input."""
    order = [*(loop for loop in range(len(sizes)) if loop != channel), channel]
    words = weights.astype(np.int16).view(np.uint16).transpose(order)
    table = View.whole(View.of_array(words, "i32").buffer, weights.shape, order)
    return VectorLoad(table.indexed(np.diag(np.array(weights.shape) > 1), sizes))


@dataclass(eq=False)
class Depthwise(ReductionInLanes):
    """A depthwise sum, whose `term` multiplies an extended input by weights `in_low_halves`."""

    @property
    def kind(self) -> str:
        return "depthwise"

    def _lanes(self) -> int:
        # Neighbouring windows keep their shared inputs in registers too.
        return self.processor.lanes * self.processor.registers // 16

    def _combined(self, code: Code, total: Value, place: Place) -> Value:
        assert isinstance(self.term, Apply)
        evaluate, native = Evaluation(code, place), self.processor.lanes
        operands = [total, *(code.spread(evaluate(x), total.lanes) for x in self.term.operands)]
        sums: list[Value] = []
        for start in range(0, total.lanes, native):
            lanes = [min(start + lane, total.lanes - 1) for lane in range(native)]
            running, *factors = (code.shuffle(operand, lanes) for operand in operands)
            x, weights = (code.bitcast(factor, "i16") for factor in factors)
            sums.append(self.processor.words.apply(code, running, x, weights))
        return code.shuffle(sums[0], range(total.lanes), sums[-1])
