"""What each quantizer alone does to a model's output."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Block, Operation, Region
from xdsl.rewriter import InsertPoint

from quantdialect.accuracy.carried import widen_carried
from quantdialect.accuracy.quantizers import QUANTIZERS, Quantizer, restored
from quantdialect.accuracy.reference import Reference
from quantdialect.accuracy.simulation import Meter, Simulation, SnrMeter, WorstResult
from quantdialect.accuracy.stored import StoredWeights, tap_weights
from quantdialect.accuracy.unrounded import TapOp, tap_quantizers
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import is_unranked
from quantdialect.builder.values import live_ops
from quantdialect.execution.entry import Entry
from quantdialect.execution.stream import Stream
from quantdialect.passes.calibration.recording import unchanged
from quantdialect.passes.quant_lowering.ranks import ranked
from quantdialect.rewriting.retyping import cancel_storage_casts
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import QuantError, blame
from quantdialect.support.elements import without_repeats


class Switch:
    """A quantizer that can be turned off."""

    def __init__(self, op: Operation, taps: list[Operation]):
        self.op, self.taps = op, taps
        self.is_on = False
        self.is_matched = False
        """Whether it was found in the reference."""


class ActivationSwitch(Switch):
    """An activation's quantizer. When off it only clamps, as the reference does if it is known."""

    def __init__(self, op: Operation, tap: Operation, reference: Reference | None):
        super().__init__(op, [tap])
        self.round_trip: Callable[[Sequence[Array]], list[Array]]
        self._reference = reference
        self._bounds: tuple[float, float] | None = None
        self._own_bounds: dict[tuple[int, ...], list[Array]] = {}

    def run(self, x: Array, *parameters: Array) -> list[Array]:
        if self.is_on:
            return self.round_trip([x, *parameters])
        # Zeros are like any other zeros, so the search waits for a sample that tells more.
        if self._reference and x.any():
            self._bounds = self._reference.activation_bounds(x, *self._ends(x, parameters))
            self._reference, self.is_matched = None, self._bounds is not None
        if self._bounds == (-math.inf, math.inf):
            return [x]
        low, high = self._bounds or self._ends(x, parameters)
        return [np.asarray(np.clip(x, low, high), x.dtype)]

    def _ends(self, x: Array, parameters: Sequence[Array]) -> list[Array]:
        if parameters or x.shape not in self._own_bounds:
            ends = [
                np.broadcast_to(np.array(end, x.dtype), x.shape) for end in (-math.inf, math.inf)
            ]
            rounded = [without_repeats(self.round_trip([end, *parameters])[0]) for end in ends]
            self._own_bounds = {x.shape: rounded}
        return self._own_bounds[x.shape]


class WeightSwitch(Switch):
    """A layer's quantized weights. When off it gives the reference's, with their bias."""

    def __init__(self, op: Operation, stored: StoredWeights, reference: Reference):
        super().__init__(op, [tap for tap in (stored.tap, stored.bias_tap) if tap])
        self.stored, self._reference = stored, reference
        self.own = SnrMeter()
        self.size = self.clipped = 0
        self._weights: Array | None = None
        self._bias: Array | None = None

    def match(self, values: Array, bias: Array | None) -> None:
        self.size, steps = values.size, self.stored.steps
        if (exact := self._reference.constant_like(values, steps)) is None:
            return
        self.is_matched, self._weights = True, exact.astype(values.dtype, copy=False)
        self.own.add(exact, values)
        low, high = np.minimum(*self.stored.ends), np.maximum(*self.stored.ends)
        self.clipped = np.count_nonzero(np.abs(exact - np.clip(exact, low, high)) > steps / 2)
        if bias is not None and (beside := self._reference.bias_like(bias, exact)) is not None:
            self._bias = beside.astype(bias.dtype)

    def weights(self, values: Array) -> list[Array]:
        return [values if self.is_on or self._weights is None else self._weights]

    def bias(self, values: Array) -> list[Array]:
        return [values if self.is_on or self._bias is None else self._bias]


class Ablation:
    """Measures a copy of `model`, which has no `qnn` ops, with one quantizer on at a time."""

    def __init__(
        self, model: Entry, reference: Reference | None, meter: Callable[[], Meter] = WorstResult
    ):
        entry = model.copy()
        original = dict(zip(entry.module.walk(), model.module.walk(), strict=True))
        cancel_storage_casts(entry.module)
        quantizers = live_ops(entry.module, QUANTIZERS)
        trips: dict[Operation, func.FuncOp] = {op: _round_trip(op) for op in quantizers}
        widened, initial = widen_carried(entry.module, entry.function)
        taps = tap_quantizers(entry.module, entry.function, widened, len(initial))
        # A quantizer that is still there has codes that cannot be fractions.
        free = {op: ActivationSwitch(original[op], tap, reference) for op, tap in taps.items()}
        self.activations = [switch for op, switch in free.items() if op.parent is None]
        self.weights = [
            WeightSwitch(original[stored.dcast], stored, reference)
            for stored in (tap_weights(entry.function) if reference else ())
            if reference and stored.dcast in original
        ]
        for trip in trips.values():
            entry.module.body.block.add_op(trip)
        entry.lower()

        hooks: dict[Operation, Callable[..., list[Array]]] = {
            **dict.fromkeys(live_ops(entry.module, TapOp), unchanged),
            **{taps[op]: switch.run for op, switch in free.items()},
        }
        for switch in self.weights:
            hooks |= zip(switch.taps, (switch.weights, switch.bias), strict=False)
        self._simulation, self._reference = Simulation(entry, hooks), reference
        self._switches = [*free.values(), *self.weights]
        for op, switch in free.items():
            switch.round_trip = partial(self._simulation.interpreter.call, trips[op].body)
        self._outputs = {s.op: meter() for s in (*self.activations, *self.weights)}
        # A quantizer's error lives on in the state, so each way to set the switches has its own.
        self._streams = {op: Stream(initial) for op in self._outputs}
        self._all_off, self._all_on = Stream(initial), Stream(initial)
        self._is_first = True
        self.total = meter()
        """The error against the reference with every quantizer on."""
        self.unexplained = meter()
        """The error against the reference with every quantizer off."""

    def add(self, arguments: Sequence[Array]) -> None:
        count, simulation = len(arguments), self._simulation
        expected = self._compare(arguments) if self._reference else None
        trace = simulation.trace([*arguments, *self._all_off.values])
        baseline = _outputs(self._all_off.advance(simulation.results(trace)), count)
        if expected is not None:
            self.unexplained.add_results(expected, baseline)
        for switch in (*self.activations, *(w for w in self.weights if w.is_matched)):
            switch.is_on, stream = True, self._streams[switch.op]
            results = stream.advance(simulation.rerun(trace, switch.taps, stream.values))
            self._outputs[switch.op].add_results(baseline, _outputs(results, count))
            switch.is_on = False

    def output_snr_db(self, op: Operation) -> float | None:
        """The output's SNR with only `op` on, or None if its codes must be whole numbers."""
        return self._outputs[op].decibels if op in self._outputs else None

    def _compare(self, arguments: Sequence[Array]) -> list[Array]:
        """Runs the whole quantized model, and gives the reference's results."""
        assert self._reference is not None
        for switch in self._switches:
            switch.is_on = True
        trace = self._simulation.trace([*arguments, *self._all_on.values])
        for switch in self._switches:
            switch.is_on = False
        results = self._all_on.advance(self._simulation.results(trace))
        actual = _outputs(results, len(arguments))
        expected = self._reference.run(arguments, results[len(actual) :])
        shapes = [[list(result.shape) for result in side] for side in (expected, actual)]
        if shapes[0] != shapes[1]:
            raise QuantError(f"the reference gives results of shapes {shapes[0]}, not {shapes[1]}")
        self.total.add_results(expected, actual)
        for switch in self.weights if self._is_first else ():
            values, *bias = (trace[tap.operands[0]] for tap in switch.taps)
            switch.match(values, bias[0] if bias else None)
        self._is_first = False
        return expected


def _outputs(results: list[Array], argument_count: int) -> list[Array]:
    return results[: len(results) - argument_count]


def _round_trip(op: Quantizer) -> func.FuncOp:
    """A function of the op's operands that quantizes as it does, and dequantizes again."""
    with blame(op, "cannot be measured"):
        if is_unranked(op.input.type):
            known = ranked(Emitter.before(op), op.input).type
        else:
            known = op.input.type
    block = Block(arg_types=[known, *op.operand_types[1:]])
    emit = Emitter(InsertPoint.at_end(block), op.location)
    copy = op.clone()
    copy.operands = [emit.as_type(block.args[0], op.input.type), *block.args[1:]]
    result = restored(emit, emit.insert(copy))
    emit.insert(func.ReturnOp(result))
    return func.FuncOp("round_trip", (block.arg_types, [result.type]), Region(block))
