"""The scalar ops of a loop's body, applied to one piece of its operands after another."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from quantdialect.interpreter.functions import MAXIMUM, MINIMUM, Conversion, SignedZeroExtremum
from quantdialect.interpreter.scalar_ops import ArrayFunction
from quantdialect.support.arrays import Array

Values = dict[SSAValue, Array]

# NumPy runs these five times slower against a scalar than against an array.
_SLOW_ON_SCALARS = (np.fmax, np.fmin, np.maximum, np.minimum, MAXIMUM, MINIMUM)


class BodyStep(NamedTuple):
    result: SSAValue
    kernel: ArrayFunction
    operands: tuple[SSAValue, ...]


def needed_for(wanted: Sequence[SSAValue], steps: Sequence[BodyStep]) -> set[SSAValue]:
    needed = set(wanted)
    for result, _, operands in reversed(steps):
        if result in needed:
            needed.update(operands)
    return needed


class _Instruction(NamedTuple):
    """A step whose values are places in a list, which is far quicker than hashing them."""

    kernel: ArrayFunction
    operands: list[int]
    works_in_output: bool
    may_overwrite_operand: bool
    has_slow_scalar: bool


class Evaluator:
    """Computes the `wanted` values of a body from the arrays of its `leaves`."""

    def __init__(
        self,
        steps: Sequence[BodyStep],
        outer: Values,
        leaves: Iterable[SSAValue],
        wanted: Sequence[SSAValue],
    ):
        needed = needed_for(wanted, steps)
        fixed = {value: outer[value] for value in needed if value in outer}
        varying: dict[SSAValue, BodyStep] = {}
        for step in steps:
            if step.result in needed and all(operand in fixed for operand in step.operands):
                fixed[step.result] = np.asarray(step.kernel(*map(fixed.get, step.operands)))
            elif step.result in needed:
                varying[step.result] = step
        places = {value: place for place, value in enumerate([*fixed, *leaves, *varying])}
        in_output = _chain_to(wanted[0], varying)
        self._fixed = list(fixed.values())
        self._wanted = [places[value] for value in wanted]
        self._instructions = [
            _Instruction(
                step.kernel,
                [places[operand] for operand in step.operands],
                step.result in in_output,
                _consumes_its_operand(step, varying),
                step.kernel in _SLOW_ON_SCALARS and step.operands[1] in fixed,
            )
            for step in varying.values()
        ]
        self._repeated: dict[tuple[int, tuple[int, ...]], Array] = {}

    def fresh(self) -> "Evaluator":
        """Gives one with the same steps, and none of the scratch arrays."""
        other = copy(self)
        other._repeated = {}
        return other

    def __call__(self, leaves: Iterable[Array], output: Array | None = None) -> list[Array]:
        """
        Runs the steps. `output` has the shape of the whole piece, and may be used for the first
        result.
        """
        values = [*self._fixed, *leaves]
        for kernel, operands, works_in_output, may_overwrite, has_slow_scalar in self._instructions:
            arrays = [values[place] for place in operands]
            if output is None or output.size == 1:
                values.append(kernel(*arrays))
                continue
            if has_slow_scalar:
                if (key := (operands[1], output.shape)) not in self._repeated:
                    self._repeated[key] = np.full(output.shape, arrays[1])
                arrays[1] = self._repeated[key]
            if works_in_output:
                values.append(kernel(*arrays, out=output))
            elif may_overwrite and arrays[0].base is None and arrays[0].shape == output.shape:
                values.append(kernel(*arrays, out=arrays[0]))
            else:
                values.append(kernel(*arrays))
        return [values[place] for place in self._wanted]


def _consumes_its_operand(step: BodyStep, steps: Mapping[SSAValue, BodyStep]) -> bool:
    first = step.operands[0]
    is_in_place = (
        isinstance(step.kernel, np.ufunc | SignedZeroExtremum) and first.type == step.result.type
    )
    return is_in_place and first in steps and first.has_one_use()


def _chain_to(result: SSAValue, steps: Mapping[SSAValue, BodyStep]) -> set[SSAValue]:
    """The values that can each replace the one before, in the memory of `result`."""
    chain: set[SSAValue] = set()
    step = steps.get(result)
    while step and isinstance(step.kernel, np.ufunc | SignedZeroExtremum | Conversion):
        chain.add(step.result)
        step = steps[step.operands[0]] if _consumes_its_operand(step, steps) else None
    return chain
