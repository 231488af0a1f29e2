"""The `linalg` ops that a kernel can run, with their loops' sizes and their maps as matrices."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from quantdialect.backends.iree.kernels.formulas import is_vectorizable, tables_in
from quantdialect.backends.iree.kernels.memory import DTYPES, Loops, View
from quantdialect.builder.shapes import DYNAMIC, element_of, is_tensor, is_unranked, shape_of
from quantdialect.builder.structured import Structured
from quantdialect.support.arrays import Array


def is_static(type: Attribute) -> bool:
    return is_tensor(type) and not is_unranked(type) and all(n > 0 for n in shape_of(type))


def fits_a_buffer(type: Attribute) -> bool:
    return is_static(type) and str(element_of(type)) in DTYPES


class NestOperand(NamedTuple):
    value: SSAValue
    argument: BlockArgument
    indices: Array
    """For each axis, how far a turn of each loop moves along it."""

    def axis_of(self, loop: int) -> int | None:
        """The axis that this loop indexes on its own."""
        axes: list[int] = np.flatnonzero(self.indices[:, loop]).tolist()
        return axes[0] if len(axes) == 1 and self.indices[axes[0]].sum() == 1 else None


@dataclass(frozen=True)
class Nest:
    structured: Structured
    sizes: tuple[int, ...]
    operands: list[NestOperand]
    """Those that the body reads, without the running result of a reduction."""
    output: NestOperand

    @staticmethod
    def of(op: Operation) -> "Nest | None":
        structured = Structured.of(op)
        if structured is None or len(op.results) != 1 or not is_vectorizable(structured.body):
            return None
        values = [*structured.inputs, *structured.outputs]
        if not all(is_static(value.type) for value in values):
            return None
        if DYNAMIC in (lengths := structured.sizes):
            return None
        operands: list[NestOperand] = []
        for number, (value, argument) in enumerate(zip(values, structured.body.args, strict=True)):
            linear = structured.coefficients(number)
            rows = [row.steps for row in linear if row and not row.start]
            indices = np.array(rows, np.int64).reshape(len(rows), len(lengths))
            if len(rows) < len(linear) or (indices < 0).any():
                return None
            operands.append(NestOperand(value, argument, indices * (np.array(lengths) > 1)))
        output = operands.pop() if structured.reductions else operands[-1]
        nest = Nest(structured, lengths, [o for o in operands if o.argument.first_use], output)
        return nest if nest._can_run() else None

    def _can_run(self) -> bool:
        parallel = [self.output.axis_of(loop) for loop in self.parallel]
        tensors = [
            self.output.value,
            *(o.value for o in self.operands),
            *tables_in(self.structured.body),
        ]
        return (
            None not in parallel
            and math.prod(shape_of(self.output.value.type))
            == math.prod(self.sizes[n] for n in self.parallel)
            and all(fits_a_buffer(tensor.type) for tensor in tensors)
            and all(self._is_in_bounds(operand) for operand in self.operands)
        )

    def _is_in_bounds(self, operand: NestOperand) -> bool:
        last = operand.indices @ (np.array(self.sizes, np.int64) - 1)
        return bool((last < shape_of(operand.value.type)).all())

    @property
    def parallel(self) -> Loops:
        """The parallel loops that are longer than 1, in the order of the result's axes."""
        loops = self.structured.loops_of(-1)
        used = self.structured.maps[-1].used_dims()
        plain = [loop for loop in loops if loop is not None]
        ordered = [*plain, *(loop for loop in used if loop not in plain)]
        return tuple(loop for loop in ordered if self.sizes[loop] > 1)

    @property
    def reduced(self) -> Loops:
        return tuple(loop for loop in self.structured.reductions if self.sizes[loop] > 1)

    @property
    def buffers(self) -> int:
        """The most that it adds to a kernel, with its result."""
        return len(self.operands) + len(tables_in(self.structured.body)) + 1

    def seen(self, operand: NestOperand, view: View) -> View:
        """An operand's view, as the loops see it."""
        return view.indexed(operand.indices, self.sizes)
