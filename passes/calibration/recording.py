"""Running a float function on samples, and noting what it computes in `quant.stats` ops."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import cast

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, f32, i64
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.analysis.constants import value_of
from quantdialect.analysis.dataflow import Dataflow, readers_of
from quantdialect.analysis.functions import clamp_of
from quantdialect.builder.editing import interpose, replace
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.values import live_ops
from quantdialect.dialect import StatisticsOp
from quantdialect.dialect.state import state_of
from quantdialect.interpreter.engine import Interpreter
from quantdialect.passes.calibration.balancing import balances
from quantdialect.passes.calibration.embeddings import Embedding, embeddings_of, tie_unkept_weights
from quantdialect.passes.calibration.float_readers import FloatReaders, make_optional
from quantdialect.passes.calibration.layers import Layer, layers_of
from quantdialect.passes.calibration.means import InputMeans, has_means
from quantdialect.passes.calibration.padding import PooledPadding, pooled_paddings
from quantdialect.passes.calibration.placement import activations_to_quantize, clamp_before_pooling
from quantdialect.passes.calibration.ranges import Histogram
from quantdialect.passes.calibration.samples import blame_sample
from quantdialect.passes.calibration.scheme import Scheme
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import QuantError, op_error, op_name, shorten, warn
from quantdialect.text.dense import dense_from_array

BITS = "bits"
"""The attribute of `quant.stats` that gives its tensor a width of its own."""
FLOATS = 0
"""The width of a tensor that is to stay in floats."""
INPUT_MEANS = "input_means"
"""The attribute of weights' `quant.stats` with the mean of what each is multiplied by."""
QUANTIZED_INPUT_MEANS = "quantized_input_means"
"""The attribute with those means in the quantized function, if they were measured."""
_BALANCING_SAMPLES = 16


def check_is_float(function: func.FuncOp) -> None:
    if len(function.body.blocks) != 1:
        raise op_error(function, "cannot be calibrated, since it branches between blocks")
    for op in function.walk():
        if op_name(op).startswith(("quant.", "qnn.")) and not isinstance(op, StatisticsOp):
            raise op_error(op, "shows that this model is quantized; calibration needs a float one")


def check_has_no_state(function: func.FuncOp) -> None:
    if state := state_of(function):
        raise op_error(
            function,
            f"cannot be calibrated on samples, since it keeps state between calls, such as "
            f"{shorten(repr(state[0].name), 100)}; quantize it with the tool that made it",
        )


class Recording:
    """Puts `quant.stats` on the function's weights, and on the activations that need a grid."""

    def __init__(self, function: func.FuncOp, scheme: Scheme):
        check_is_float(function)
        check_has_no_state(function)
        for earlier in live_ops(function, StatisticsOp):
            replace(earlier, earlier.input)
        self._function = function
        clamp_before_pooling(function.body.block)
        kept = tie_unkept_weights(function.body.block, scheme)
        flow = Dataflow(function.body.block)
        layers = [layer for layer in layers_of(flow) if layer.loop.op not in kept]
        self._layers = {_mark_weights(layer): layer for layer in layers}
        tables = [each for each in embeddings_of(flow, scheme) if each.gather not in kept]
        self._weights = [*self._layers, *map(_mark_table, tables)]
        self._paddings = pooled_paddings(flow) if scheme.is_static else []
        self._floats = FloatReaders(flow)
        totals = {layer.total for layer in layers}
        marks = list(map(_mark, activations_to_quantize(flow, totals) if scheme.is_static else ()))
        self._floats.spare(Dataflow(function.body.block), marks)
        for op in [op for op in marks if _shares_an_argument(op)]:
            # Its range lets the function take codes all the same.
            make_optional(shared := _mark(op.input))
            marks.insert(marks.index(op), shared)
        self._histograms = {op: Histogram() for op in marks}

    def balance(
        self,
        functions: Mapping[str, func.FuncOp],
        samples: Iterable[tuple[int, Sequence[Array]]],
        scheme: Scheme,
    ) -> None:
        """Turns down the channels that are loud in the first samples. Call it before `run`."""
        body, layers = self._function.body, list(self._layers.values())
        if not (found := list(balances(Dataflow(body.block), layers, self._floats, scheme))):
            return
        observers: dict[Operation, Callable[..., Sequence[Array]]] = {
            **dict.fromkeys([*self._weights, *self._histograms], unchanged),
            **{each.stats: each.channels.observe for each in found},
        }
        interpreter = Interpreter(functions, observers=observers)
        for number, arguments in islice(samples, _BALANCING_SAMPLES):
            with blame_sample(number):
                interpreter.call(body, arguments)
        # A layer's noise is judged once its own outputs are even.
        for each in reversed(found):
            each.even_out(scheme)

    def run(
        self,
        functions: Mapping[str, func.FuncOp],
        samples: Iterable[tuple[int, Sequence[Array]]],
        bits: int,
    ) -> Iterator[tuple[int, list[Array]]]:
        """Gives each numbered sample's results, and after the last fills in the statistics."""
        means = {op: InputMeans(layer) for op, layer in self._layers.items() if has_means(layer)}
        ends = {p: [_mark(p.pad.source), _mark(p.pooled)] for p in self._paddings}
        probes = {op: Histogram() for pair in ends.values() for op in pair}
        observers: dict[Operation, Callable[..., Sequence[Array] | None]] = {
            **dict.fromkeys(self._weights, unchanged),
            **{op: _counting(histogram) for op, histogram in (self._histograms | probes).items()},
            **{mean.probe: mean.add for mean in means.values()},
        }
        interpreter, number = Interpreter(functions, observers=observers), -1
        for number, arguments in samples:
            with blame_sample(number):
                results = interpreter.call(self._function.body, arguments)
            yield number, results
        if number < 0:
            raise QuantError("calibration needs at least one sample")

        for op, mean in means.items():
            replace(mean.probe)
            if mean.values is not None:
                op.attributes[INPUT_MEANS] = dense_from_array(mean.values, f32)
        for op in probes:
            replace(op, op.input)
        for padding, pair in ends.items():
            # Twice the lowest value seen is past the end of any range that is chosen.
            if all(padding.value < 2 * probes[op].lowest for op in pair):
                self._drop_range(padding)
        for op, histogram in list(self._histograms.items()):
            if histogram.is_finite:
                self._set_range(op, bits)
                continue
            warn(op, "saw NaN or an infinity, so its tensor stays in floats")
            del self._histograms[op]
            replace(op, op.input)

    @property
    def activations(self) -> list[StatisticsOp]:
        return list(self._histograms)

    def set_widths(self, widths: Mapping[StatisticsOp, int], default: int) -> None:
        """Gives just these tensors widths of their own, with the ranges to match."""
        for op in (*self._weights, *self._histograms):
            had_one = op.attributes.pop(BITS, None) is not None
            if op in widths:
                op.attributes[BITS] = IntegerAttr(widths[op], i64)
            if op in self._histograms and (had_one or op in widths):
                self._set_range(op, widths.get(op) or default)

    def _drop_range(self, padding: PooledPadding) -> None:
        """Leaves the padded tensor on the grid of its source."""
        padding.make_lowest()
        for op in [op for op in self._histograms if op.input is padding.pad.result]:
            del self._histograms[op]
            replace(op, op.input)

    def _set_range(self, op: StatisticsOp, bits: int) -> None:
        _, low, high = clamp_of(op.input)
        best = self._histograms[op].best_range(bits, low, high)
        op.layer_stats = dense_from_array(np.array(best), f32)


def _mark(value: SSAValue) -> StatisticsOp:
    if isinstance(value, BlockArgument):
        emit = Emitter(InsertPoint.at_start(value.block), value.location)
    else:
        emit = Emitter.after(cast(Operation, value.owner))
    marked = interpose(value, lambda value: emit.value(StatisticsOp(value, [0, 0])))
    return cast(StatisticsOp, marked.owner)


def _shares_an_argument(op: StatisticsOp) -> bool:
    return isinstance(op.input, BlockArgument) and len(readers_of(op.input)) > 1


def _mark_weights(layer: Layer) -> StatisticsOp:
    weights = value_of(layer.weights.value)
    op = StatisticsOp(layer.weights.value, [weights.min(), weights.max()])
    layer.weights.set(Emitter.before(layer.loop.op).value(op))
    return op


def _mark_table(embedding: Embedding) -> StatisticsOp:
    values = value_of(embedding.table)
    op = StatisticsOp(embedding.table, [values.min(), values.max()])
    embedding.set_table(Emitter.before(embedding.gather).value(op))
    return op


def unchanged(values: Array) -> list[Array]:
    return [values]


def _counting(histogram: Histogram) -> Callable[[Array], list[Array]]:
    def observe(values: Array) -> list[Array]:
        histogram.add(values)
        return [values]

    return observe
