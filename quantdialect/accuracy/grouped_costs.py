"""
What each of very many quantizers costs the output, from a fixed number of runs.

Those that round their own tensors worst are measured alone. The others are measured in runs of
neighbours, and share the noise of their run by how much they round.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region
from xdsl.rewriter import InsertPoint

from quantdialect.accuracy.simulation import Meter, Simulation
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import shape_of
from quantdialect.builder.values import live_ops
from quantdialect.dialect import QuantizeCastOp, StatisticsOp
from quantdialect.execution.entry import Entry
from quantdialect.interpreter.engine import Interpreter
from quantdialect.passes import QuantToArithPass
from quantdialect.passes.calibration.recording import unchanged
from quantdialect.passes.quant_lowering.casts import uniform_element
from quantdialect.rewriting.casts import cast_pair
from quantdialect.support.arrays import Array

_ALONE, _RUNS = 8, 8
_LEAST_ERROR = 1e-20


class _Rounder:
    """Rounds a float tensor as the cast does that took the place of its `quant.stats`."""

    def __init__(self, cast: Operation):
        self._is_weights = not isinstance(cast, QuantizeCastOp)
        codes, real = cast.results[0], cast.operands[0]
        codes, real = (real, codes) if self._is_weights else (codes, real)
        block = Block(arg_types=[real.type])
        emit = Emitter(InsertPoint.at_end(block), cast.location)
        emit.insert(func.ReturnOp(cast_pair(emit, block.args[0], uniform_element(codes))))
        self._function = func.FuncOp("round_trip", ([real.type], [real.type]), Region(block))
        QuantToArithPass().apply(Context(), ModuleOp([self._function]))
        self._interpreter = Interpreter()
        self.is_on = False

    def run(self, x: Array) -> list[Array]:
        return [self._rounded(x) if self.is_on else x]

    def own_error(self, x: Array) -> float:
        """The squared relative error of a typical value, which a few huge ones do not hide."""
        errors, x = (self._rounded(x) - x)[x != 0].astype(np.float64), x[x != 0]
        return float(np.median(np.square(errors / x))) if x.size else 0.0

    def _rounded(self, x: Array) -> Array:
        # The type of a filter may be that before its split into groups.
        shape = shape_of(self._function.args[0].type) if self._is_weights else x.shape
        return self._interpreter.call(self._function.body, [x.reshape(shape)])[0].reshape(x.shape)


def grouped_costs(
    entry: Entry,
    casts: Mapping[StatisticsOp, Operation],
    samples: Iterable[Sequence[Array]],
    meter: Callable[[], Meter],
) -> dict[StatisticsOp, float]:
    """Estimates the SNR of the float `entry` with each of `casts` alone in it."""
    rounders = {op: _Rounder(cast) for op, cast in casts.items()}
    hooks: dict[Operation, Callable[..., list[Array]]] = {
        op: rounders[op].run if op in rounders else unchanged
        for op in live_ops(entry.function, StatisticsOp)
    }
    simulation = Simulation(entry, hooks)
    errors: dict[StatisticsOp, float] = {}
    meters: dict[tuple[StatisticsOp, ...], Meter] = {}
    for arguments in samples:
        trace = simulation.trace(arguments)
        if not errors:
            errors = {op: r.own_error(trace[op.input]) + _LEAST_ERROR for op, r in rounders.items()}
            meters = {group: meter() for group in _groups(errors)}
        for group, measured in meters.items():
            _switch(rounders, group, True)
            measured.add_results(simulation.results(trace), simulation.rerun(trace, group, []))
            _switch(rounders, group, False)
    totals = {group: sum(map(errors.__getitem__, group)) for group in meters}
    return {
        op: meters[group].decibels + 10 * math.log10(total / errors[op])
        for group, total in totals.items()
        for op in group
    }


def _switch(
    rounders: Mapping[StatisticsOp, _Rounder], group: Iterable[StatisticsOp], is_on: bool
) -> None:
    for op in group:
        rounders[op].is_on = is_on


def _groups(errors: Mapping[StatisticsOp, float]) -> list[tuple[StatisticsOp, ...]]:
    worst = sorted(errors, key=errors.__getitem__)[-_ALONE:]
    others = [op for op in errors if op not in worst]
    length = len(others) // _RUNS + 1
    runs = [tuple(others[start : start + length]) for start in range(0, len(others), length)]
    return [*((op,) for op in worst), *runs]
