"""The `linalg` ops that a kernel can run, with their loops' sizes and their maps as matrices."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.ir import BlockArgument, Operation, SSAValue

from quantdialect.backends.iree.carriers import carrier_of
from quantdialect.backends.iree.kernels.extents import Extent
from quantdialect.backends.iree.kernels.formulas import is_vectorizable, tables_in
from quantdialect.backends.iree.kernels.memory import DTYPES, Loops, View
from quantdialect.builder.shapes import element_of
from quantdialect.builder.structured import Structured
from quantdialect.rewriting.checked_sizes import CheckedSizes
from quantdialect.support.arrays import Array
from quantdialect.support.polynomials import product


def has_shape(sizes: CheckedSizes, value: SSAValue) -> bool:
    """Whether it is a tensor with a formula for each size, and not always empty."""
    shape = sizes.shape(value)
    return shape is not None and all(n > 0 for n in shape if isinstance(n, int))


def fits_a_buffer(sizes: CheckedSizes, value: SSAValue) -> bool:
    return has_shape(sizes, value) and str(carrier_of(element_of(value.type))) in DTYPES


class NestOperand(NamedTuple):
    value: SSAValue
    argument: BlockArgument
    indices: Array
    """For each axis, how far a turn of each loop moves along it."""
    shape: tuple[Extent, ...]

    def axis_of(self, loop: int) -> int | None:
        """The axis that this loop indexes on its own."""
        axes: list[int] = np.flatnonzero(self.indices[:, loop]).tolist()
        return axes[0] if len(axes) == 1 and self.indices[axes[0]].sum() == 1 else None


@dataclass(frozen=True)
class Nest:
    structured: Structured
    sizes: tuple[Extent, ...]
    operands: list[NestOperand]
    """Those that the body reads, without the running result of a reduction."""
    output: NestOperand

    @staticmethod
    def of(op: Operation, sizes: CheckedSizes) -> "Nest | None":
        structured = Structured.of(op)
        if structured is None or len(op.results) != 1 or op in sizes.unproven:
            return None
        values = [*structured.inputs, *structured.outputs]
        if not is_vectorizable(structured.body, sizes.number):
            return None
        if not all(has_shape(sizes, value) for value in values):
            return None
        if (lengths := sizes.loop_sizes(structured)) is None:
            return None
        moving = np.array([length != 1 for length in lengths], bool)
        operands: list[NestOperand] = []
        for number, (value, argument) in enumerate(zip(values, structured.body.args, strict=True)):
            linear = structured.coefficients(number)
            rows = [row.steps for row in linear if row and not row.start]
            indices = np.array(rows, np.int64).reshape(len(rows), len(lengths))
            if len(rows) < len(linear) or (indices < 0).any():
                return None
            operands.append(
                NestOperand(value, argument, indices * moving, sizes.shape(value) or ())
            )
        output = operands.pop() if structured.reductions else operands[-1]
        nest = Nest(structured, lengths, [o for o in operands if o.argument.first_use], output)
        return nest if nest._can_run(sizes) else None

    def _can_run(self, sizes: CheckedSizes) -> bool:
        parallel = [self.output.axis_of(loop) for loop in self.parallel]
        tensors = [
            self.output.value,
            *(o.value for o in self.operands),
            *tables_in(self.structured.body),
        ]
        return (
            None not in parallel
            and product(self.output.shape) == product(self.sizes[n] for n in self.parallel)
            and all(fits_a_buffer(sizes, tensor) for tensor in tensors)
            and all(self._is_in_bounds(operand) for operand in self.operands)
        )

    def _is_in_bounds(self, operand: NestOperand) -> bool:
        """Where a size is dynamic, the function checks this when it starts."""
        last: list[Extent] = (operand.indices @ (np.array(self.sizes, object) - 1)).tolist()
        room = (size - index for size, index in zip(operand.shape, last, strict=True))
        return all(n > 0 for n in room if isinstance(n, int))

    @property
    def parallel(self) -> Loops:
        """The parallel loops that may be longer than 1, in the order of the result's axes."""
        loops = self.structured.loops_of(-1)
        used = self.structured.maps[-1].used_dims()
        plain = [loop for loop in loops if loop is not None]
        ordered = [*plain, *(loop for loop in used if loop not in plain)]
        return tuple(loop for loop in ordered if self.sizes[loop] != 1)

    @property
    def reduced(self) -> Loops:
        return tuple(loop for loop in self.structured.reductions if self.sizes[loop] != 1)

    @property
    def buffers(self) -> int:
        """The most that it adds to a kernel, with its result."""
        return len(self.operands) + len(tables_in(self.structured.body)) + 1

    def seen(self, operand: NestOperand, view: View) -> View:
        """An operand's view, as the loops see it."""
        return view.indexed(operand.indices, self.sizes)
