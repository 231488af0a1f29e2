"""A loop's scalar body as a formula, with its operands found in memory or in registers."""

import numpy as np
from xdsl.ir import SSAValue

from quantdialect.analysis.constants import splat_of
from quantdialect.backends.iree.kernels.extents import Extent
from quantdialect.backends.iree.kernels.formulas import (
    Formula,
    LoopIndex,
    Number,
    VectorLoad,
    formula_of,
)
from quantdialect.backends.iree.kernels.memory import KernelBuffer, View
from quantdialect.backends.iree.kernels.nests import Nest, NestOperand
from quantdialect.backends.iree.kernels.tensors import KernelTensors
from quantdialect.support.arrays import Array


class Bodies:
    def __init__(
        self,
        tensors: KernelTensors,
        nest: Nest,
        loops: Array | None = None,
        sizes: tuple[Extent, ...] = (),
    ):
        """
        Reads a nest's body. If the nest joins a kernel, `loops` gives its loops in terms of those
        with `sizes`.
        """
        self._tensors, self._nest = tensors, nest
        self._loops = np.eye(len(nest.sizes), dtype=np.int64) if loops is None else loops
        self._sizes = nest.sizes if loops is None else sizes
        self._views: dict[SSAValue, View] = {}
        self.arguments: dict[SSAValue, Formula] = {}

    def _view(self, operand: NestOperand) -> View:
        if operand.argument not in self._views:
            self._views[operand.argument] = self._tensors.view(operand.value)
        return self._views[operand.argument]

    def seen(self, operand: NestOperand) -> View:
        return self._view(operand).indexed(operand.indices @ self._loops, self._sizes)

    def put_innermost(self, operand: NestOperand, axis: int) -> None:
        self._views[operand.argument] = self._tensors.with_innermost(self._view(operand), axis)
        self.arguments.pop(operand.argument, None)

    def argument(self, operand: NestOperand) -> Formula:
        if operand.argument not in self.arguments:
            number = splat_of(operand.value)
            element = str(operand.argument.type)
            formula = (
                VectorLoad(self.seen(operand)) if number is None else Number(number.item(), element)
            )
            self.arguments[operand.argument] = formula
        return self.arguments[operand.argument]

    def operand_of(self, formula: Formula) -> NestOperand | None:
        return next((o for o in self._nest.operands if self.argument(o) is formula), None)

    def formula(self, result: SSAValue) -> Formula:
        arguments = {operand.argument: self.argument(operand) for operand in self._nest.operands}
        body = self._nest.structured.body
        formulas = [arguments.get(argument) for argument in body.args]
        return formula_of(body, result, formulas, self._position, self._tensors.view, self._size)

    def _size(self, value: SSAValue) -> Formula:
        size, still = self._tensors.sizes.number(value), (0,) * len(self._sizes)
        assert size is not None
        return LoopIndex(View(KernelBuffer("index", 0), self._sizes, still, size))

    def _position(self, loop: int) -> Formula:
        counter = View(KernelBuffer("index", 0), (self._nest.sizes[loop],), (1,))
        return LoopIndex(counter.indexed(self._loops[[loop]], self._sizes))
