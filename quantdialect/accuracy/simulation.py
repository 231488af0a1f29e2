"""Running a function again with one op changed, at the cost of only what follows that op."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue

from quantdialect.analysis.dataflow import operands_of
from quantdialect.execution.entry import Entry
from quantdialect.interpreter.engine import Interpreter
from quantdialect.support.arrays import Array
from quantdialect.support.elements import is_float

Trace = dict[SSAValue, Array]


class Simulation:
    """Runs a lowered entry op by op. An op in `hooks` gives what its hook makes of its operands."""

    def __init__(self, entry: Entry, hooks: Mapping[Operation, Callable[..., list[Array]]]):
        self.interpreter = Interpreter(entry.functions, observers=hooks)
        self._block = _one_block(entry.function)
        *self._ops, self._end = self._block.ops
        self._operands = {op: operands_of(op) for op in self._ops}
        self._calling = [o for o in self._ops if any(isinstance(i, func.CallOp) for i in o.walk())]

    def trace(self, arguments: Sequence[Array]) -> Trace:
        """Every value of the function's own block, in order."""
        values: Trace = dict(zip(self._block.args, arguments, strict=True))
        with np.errstate(all="ignore"):
            for op in self._ops:
                values.update(zip(op.results, self.interpreter.run_op(op, values), strict=True))
        return values

    def results(self, values: Mapping[SSAValue, Array]) -> list[Array]:
        return [values[operand] for operand in self._end.operands]

    def rerun(
        self, trace: Trace, changed: Collection[Operation], state: Sequence[Array]
    ) -> list[Array]:
        """
        The results, now that the hooks in `changed` act otherwise than they did in `trace`, and
        the last arguments are `state`.
        """
        holders = {self._block.find_ancestor_op_in_block(op) for op in changed}
        if None in holders:
            holders.update(self._calling)
        given: Trace = dict(zip(reversed(self._block.args), reversed(state), strict=False))
        stale = {value for value in given if not np.array_equal(given[value], trace[value])}
        values = trace | given
        with np.errstate(all="ignore"):
            for op in self._ops:
                if op in holders or not stale.isdisjoint(self._operands[op]):
                    values.update(zip(op.results, self.interpreter.run_op(op, values), strict=True))
                    stale.update(op.results)
        return self.results(values)


def _one_block(function: func.FuncOp) -> Block:
    """The function's block, or if it branches, a block that calls it."""
    if len(function.body.blocks) == 1:
        return function.body.block
    signature = function.function_type
    block = Block(arg_types=signature.inputs.data)
    call = func.CallOp(function.sym_name.data, block.args, signature.outputs.data)
    block.add_ops([call, func.ReturnOp(*call.results)])
    return block


@dataclass
class SnrMeter:
    """The sums of squares of a signal's finite values, and of their errors."""

    signal: float = 0
    noise: float = 0

    def add(self, exact: Array, actual: Array) -> None:
        is_finite = np.isfinite(exact)
        x = exact[is_finite].astype(np.float64)
        errors = x - actual[is_finite].astype(np.float64) if exact.shape == actual.shape else x
        self.signal += float(x @ x)
        self.noise += float(errors @ errors)

    def __add__(self, other: "SnrMeter") -> "SnrMeter":
        return SnrMeter(self.signal + other.signal, self.noise + other.noise)

    @property
    def decibels(self) -> float:
        if self.noise == 0:
            return math.inf
        ratio = self.signal / self.noise
        return 10 * math.log10(ratio) if ratio > 0 else -math.inf


def judged_results(results: Sequence[Array]) -> list[int]:
    """The numbers of the float results, or of all if there are none."""
    numbers = range(len(results))
    return [number for number in numbers if is_float(results[number].dtype)] or list(numbers)


class Meter(Protocol):
    """Sums up how far a function's results are from the exact ones."""

    def add_results(self, exact: Sequence[Array], actual: Sequence[Array]) -> None: ...

    @property
    def decibels(self) -> float: ...


class WorstResult:
    """Measures each result apart, so that a large one does not hide the error of a small one."""

    def __init__(self) -> None:
        self._powers = defaultdict[int, SnrMeter](SnrMeter)

    def add_results(self, exact: Sequence[Array], actual: Sequence[Array]) -> None:
        for number in judged_results(exact):
            self._powers[number].add(exact[number], actual[number])

    @property
    def decibels(self) -> float:
        return min((powers.decibels for powers in self._powers.values()), default=math.inf)
