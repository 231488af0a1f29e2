"""What each quantizer in a program costs, measured on real inputs."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp, UnregisteredOp
from xdsl.ir import Operation

from quantdialect.accuracy.ablation import Ablation, WeightSwitch
from quantdialect.accuracy.naming import LayerNames
from quantdialect.accuracy.qnn_in_floats import expand_qnn_ops
from quantdialect.accuracy.quantizers import QUANTIZERS, levels_of, probed, restored
from quantdialect.accuracy.reference import Reference
from quantdialect.accuracy.sampled import Sample, as_arguments, checked_samples, entry_for, peeked
from quantdialect.accuracy.simulation import SnrMeter
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.values import live_ops
from quantdialect.dialect.binding import Binding
from quantdialect.execution.entry import Entry
from quantdialect.execution.options import Options
from quantdialect.execution.reading import Path
from quantdialect.execution.stream import Stream
from quantdialect.frontends.marks import Shapes
from quantdialect.interpreter.engine import Interpreter
from quantdialect.passes import ConvertFakeQuantPass, LowerQnnOpsPass
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import (
    QuantWarning,
    blame,
    describe_location,
    location_name,
    shorten,
)
from quantdialect.support.limits import room_to_recurse

__all__ = ["QuantizationCost", "report"]

_Probe = UnregisteredOp.with_name("report.probe")
_NEGLIGIBLE_DB = 10


@dataclass(frozen=True)
class QuantizationCost:
    name: str
    """The name that the producer gave the op, or else its position."""
    location: str | None
    type: str
    values: int
    """How many values the op saw."""
    clipped: float
    """The share of them whose code had to be clamped."""
    levels_used: float
    """The share of the type's codes that came out."""
    snr_db: float
    """The power of the finite inputs over that of their error, in decibels."""
    relu_snr_db: float | None
    """The SNR of the positive inputs alone, if the op sent every negative one to zero."""
    output_snr_db: float | None = None
    """The SNR of the model's output with only this quantizer applied, if that can be measured."""
    layer: str | None = None
    """The layer that makes the quantized tensor, or that uses the weights."""
    is_weights: bool = False
    """Whether the row is for weights that came quantized, which only a reference can show."""
    total_snr_db: float | None = None
    """The SNR of the output with every quantizer applied, if there is a reference."""


def report(
    source: ModuleOp | Path,
    calls: Iterable[Sample],
    function: str | None = None,
    *,
    reference: ModuleOp | Path | None = None,
    shapes: Shapes | None = None,
) -> list[QuantizationCost]:
    """
    Measures what each quantizer costs the model's output.

    Runs the unfused function on each list or dict of arguments in `calls`. The row that costs an
    output most is first. `reference` is the float model, without which only rounding is seen there.
    To a model with state, the calls are one stream.
    """
    with room_to_recurse():
        first, calls = peeked(calls)
        entry = entry_for(source, Options(function, shapes), first)
        first = None if first is None else as_arguments(entry, first)
        Binding().store(entry.module)
        ConvertFakeQuantPass().apply(entry.ctx, entry.module)
        expand_qnn_ops(entry.module)
        LowerQnnOpsPass().apply(entry.ctx, entry.module)
        exact = None
        if reference is not None:
            exact = Reference(entry_for(reference, Options(function), first))
        ablation = Ablation(entry, exact)
        names = LayerNames(entry.function, entry.input_names)
        layers = {switch.op: names.of(switch.op) for switch in ablation.weights}
        layers |= {op: names.of(op) for op in live_ops(entry.module, QUANTIZERS)}
        tallies = _insert_probes(entry)
        entry.lower()
        observers = {probe: tally.add for probe, tally in tallies.items()}
        interpreter = Interpreter(entry.functions, observers=observers)
        stream = Stream(entry.signature.initial_state)
        for arguments in checked_samples(entry, calls):
            if tallies:
                stream.call(partial(interpreter.call, entry.function.body), arguments)
            ablation.add(arguments)

    costs = {tally.op: tally.cost() for tally in tallies.values() if tally.count}
    rows = [(op, cost, ablation.output_snr_db(op)) for op, cost in costs.items()]
    rows += [
        (w.op, _weights_cost(w), ablation.output_snr_db(w.op))
        for w in ablation.weights
        if w.is_matched
    ]
    total = ablation.total.decibels if exact else None
    if exact:
        _warn_of_differences(ablation)
    completed = [
        replace(cost, output_snr_db=output, layer=layers[op], total_snr_db=total)
        for op, cost, output in rows
    ]
    return sorted(completed, key=_rank)


def _rank(cost: QuantizationCost) -> tuple[float, float]:
    return math.inf if cost.output_snr_db is None else cost.output_snr_db, cost.snr_db


def _warn_of_differences(ablation: Ablation) -> None:
    rest, total = ablation.unexplained.decibels, ablation.total.decibels
    if rest < total + _NEGLIGIBLE_DB:
        lost = sum(not switch.is_matched for switch in (*ablation.activations, *ablation.weights))
        message = (
            f"with every quantizer off, the output is still {rest:.1f} dB from the reference's, so "
            "the rows do not explain the total"
        )
        message += f"; quantized tensors with no match there: {lost}" if lost else ""
        warnings.warn(QuantWarning(message), stacklevel=3)


def _cost(op: Operation, **figures: Any) -> QuantizationCost:
    place = describe_location(op.location)
    return QuantizationCost(location_name(op.location) or place or op.name, place, **figures)


def _weights_cost(weights: WeightSwitch) -> QuantizationCost:
    stored = weights.stored
    return _cost(
        weights.op,
        type=shorten(str(stored.type)),
        values=weights.size,
        clipped=weights.clipped / weights.size,
        levels_used=stored.distinct_codes / levels_of(stored.type.storage),
        snr_db=weights.own.decibels,
        relu_snr_db=None,
        is_weights=True,
    )


class _DistinctCodes:
    """Counts distinct codes, in linear time: it merges only when as much is new as is known."""

    def __init__(self) -> None:
        self._parts: list[Array] = []
        self._merged = self._waiting = 0

    def add(self, codes: Array) -> None:
        distinct = np.unique(codes if codes.dtype.kind in "iub" else codes.astype(np.float64))
        self._parts.append(distinct[np.isfinite(distinct)])
        self._waiting += distinct.size
        if self._waiting > self._merged:
            self.count()

    def count(self) -> int:
        merged = np.sort(np.concatenate(self._parts))
        self._parts = [merged[np.append(True, merged[1:] != merged[:-1])[: merged.size]]]
        self._merged, self._waiting = self._parts[0].size, 0
        return self._merged


@dataclass
class _Tally:
    op: Operation
    type: str
    levels: int
    count: int = 0
    clipped: int = 0
    positive: SnrMeter = field(default_factory=SnrMeter)
    negative: SnrMeter = field(default_factory=SnrMeter)
    keeps_negatives: bool = False
    codes: _DistinctCodes = field(default_factory=_DistinctCodes)

    def add(self, inputs: Array, restored: Array, codes: Array, clipped: Array) -> None:
        self.count += inputs.size
        self.clipped += int(np.count_nonzero(clipped))
        self.codes.add(codes)
        is_negative = (inputs < 0) & np.isfinite(inputs)
        self.positive.add(inputs[~is_negative], restored[~is_negative])
        self.negative.add(inputs[is_negative], restored[is_negative])
        self.keeps_negatives |= bool(restored[is_negative].any())

    def cost(self) -> QuantizationCost:
        is_relu = self.clipped and self.negative.signal and not self.keeps_negatives
        return _cost(
            self.op,
            type=self.type,
            values=self.count,
            clipped=self.clipped / self.count,
            levels_used=self.codes.count() / self.levels,
            snr_db=(self.positive + self.negative).decibels,
            relu_snr_db=self.positive.decibels if is_relu else None,
        )


def _insert_probes(entry: Entry) -> dict[Operation, _Tally]:
    tallies: dict[Operation, _Tally] = {}
    for op in live_ops(entry.module, QUANTIZERS):
        emit = Emitter.after(op)
        with blame(op, "cannot be measured"):
            type, levels, *seen = probed(emit, op)
        probe = emit.insert(_Probe.create(operands=[op.input, restored(emit, op), *seen]))
        tallies[probe] = _Tally(op, type, levels)
    return tallies
