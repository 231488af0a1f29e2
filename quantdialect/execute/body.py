"""The scalar ops of a loop's body, applied to one piece of its operands after another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from quantdialect.execute.scalar_ops import Kernel
from quantdialect.text.elements import Array

Values = dict[SSAValue, Array]

# NumPy runs these five times slower against a scalar than against an array.
_SLOW_ON_SCALARS = (np.fmax, np.fmin, np.maximum, np.minimum)


class Step(NamedTuple):
    result: SSAValue
    kernel: Kernel
    operands: tuple[SSAValue, ...]


def needed_for(wanted: Sequence[SSAValue], steps: Sequence[Step]) -> set[SSAValue]:
    needed = set(wanted)
    for result, _, operands in reversed(steps):
        if result in needed:
            needed.update(operands)
    return needed


class Evaluator:
    """From the values of a body's leaves to those of `wanted`."""

    def __init__(self, steps: Sequence[Step], outer: Values, wanted: Sequence[SSAValue]):
        needed = needed_for(wanted, steps)
        self._wanted = wanted
        self._fixed = fixed = {value: outer[value] for value in needed if value in outer}
        self._steps: list[Step] = []
        for step in steps:
            if step.result in needed and all(operand in fixed for operand in step.operands):
                fixed[step.result] = np.asarray(step.kernel(*map(fixed.get, step.operands)))
            elif step.result in needed:
                self._steps.append(step)
        self._temporaries = {step.result for step in self._steps if step.result.has_one_use()}
        self._filled: dict[tuple[SSAValue, tuple[int, ...]], Array] = {}

    def __call__(self, leaves: Values, into: Array | None = None) -> list[Array]:
        """`into` has the shape of the whole piece, and may be used for the first result."""
        values = self._fixed | leaves
        for result, kernel, operands in self._steps:
            arrays = [values[operand] for operand in operands]
            if into is None or into.size == 1 or not isinstance(kernel, np.ufunc):
                values[result] = kernel(*arrays)
                continue
            if kernel in _SLOW_ON_SCALARS and operands[1] in self._fixed:
                arrays[1] = self._repeated(operands[1], into.shape)
            first = arrays[0]
            is_spare = operands[0] in self._temporaries and first.base is None
            spare = first if is_spare and first.shape == into.shape else None
            values[result] = kernel(*arrays, out=into if result is self._wanted[0] else spare)
        return [values[value] for value in self._wanted]

    def _repeated(self, value: SSAValue, shape: tuple[int, ...]) -> Array:
        if (value, shape) not in self._filled:
            self._filled[value, shape] = np.full(shape, self._fixed[value])
        return self._filled[value, shape]
