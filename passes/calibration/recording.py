"""Running a float function on samples, and noting what it computes in `quant.stats` ops."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import cast

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, f32, i64
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.rewriting import replace
from quantdialect.dialect import StatisticsOp
from quantdialect.passes._common import live_ops
from quantdialect.passes._evaluation import observed
from quantdialect.passes.calibration.dataflow import Dataflow, clamp_of, computed
from quantdialect.passes.calibration.layers import Layer, layers_of
from quantdialect.passes.calibration.means import InputMeans, has_means
from quantdialect.passes.calibration.placement import activations_to_quantize, clamp_before_pooling
from quantdialect.passes.calibration.ranges import Histogram
from quantdialect.passes.calibration.samples import blame_sample, check_finite
from quantdialect.support.diagnostics import QuantError, op_error, op_name, warn
from quantdialect.support.elements import Array
from quantdialect.text.dense import dense_from_array

BITS = "bits"
"""On `quant.stats`: the width that this tensor is to have, whatever the others have."""
INPUT_MEANS = "input_means"
"""On the `quant.stats` of weights: the mean of what each is multiplied by."""
QUANTIZED_INPUT_MEANS = "quantized_input_means"
"""The same once the function is quantized, if that has been measured."""


def check_is_float(function: func.FuncOp) -> None:
    if len(function.body.blocks) != 1:
        raise op_error(function, "cannot be calibrated, since it branches between blocks")
    for op in function.walk():
        if op_name(op).startswith(("quant.", "qnn.")) and not isinstance(op, StatisticsOp):
            raise op_error(op, "shows that this model is quantized; calibration needs a float one")


class Recording:
    """Puts `quant.stats` on the function's weights, and on the activations that need a grid."""

    def __init__(self, function: func.FuncOp):
        check_is_float(function)
        for earlier in live_ops(function, StatisticsOp):
            replace(earlier, earlier.input)
        self._function = function
        clamp_before_pooling(function.body.block)
        flow = Dataflow(function.body.block)
        self._layers = {_mark_weights(layer): layer for layer in layers_of(flow)}
        self._histograms = {_mark(value): Histogram() for value in activations_to_quantize(flow)}

    def run(
        self, functions: Mapping[str, func.FuncOp], samples: Iterable[Sequence[Array]], bits: int
    ) -> Iterator[list[Array]]:
        """Gives the results for each sample, and after the last fills in the statistics."""
        means = {op: InputMeans(layer) for op, layer in self._layers.items() if has_means(layer)}
        observers: dict[Operation, Callable[..., Sequence[Array] | None]] = {
            **dict.fromkeys(self._layers, unchanged),
            **{op: _counting(histogram) for op, histogram in self._histograms.items()},
            **{mean.probe: mean.add for mean in means.values()},
        }
        call, number = observed(functions, self._function.body, observers), -1
        for number, arguments in enumerate(samples):
            with blame_sample(number):
                check_finite(arguments, "input")
                results = call(arguments)
            yield results
        if number < 0:
            raise QuantError("calibration needs at least one sample")

        for op, mean in means.items():
            replace(mean.probe)
            if mean.values is not None:
                op.attributes[INPUT_MEANS] = dense_from_array(mean.values, f32)
        for op, histogram in list(self._histograms.items()):
            if histogram.is_finite:
                self._set_range(op, bits)
                continue
            warn(op, "saw NaN or an infinity, so its tensor stays in floats")
            del self._histograms[op]
            replace(op, op.input)

    def is_activation(self, op: StatisticsOp) -> bool:
        return op in self._histograms

    def set_bits(self, op: StatisticsOp, bits: int | None, default: int) -> None:
        """Gives one tensor a width of its own, or takes that back, with the range to match."""
        op.attributes.pop(BITS, None)
        if bits is not None:
            op.attributes[BITS] = IntegerAttr(bits, i64)
        if op in self._histograms:
            self._set_range(op, bits or default)

    def _set_range(self, op: StatisticsOp, bits: int) -> None:
        _, low, high = clamp_of(op.input)
        best = self._histograms[op].best_range(bits, low, high)
        op.layer_stats = dense_from_array(np.array(best), f32)


def _mark(value: SSAValue) -> StatisticsOp:
    uses = list(value.uses)
    if isinstance(value, BlockArgument):
        emit = Emitter(InsertPoint.at_start(value.block), value.location)
    else:
        emit = Emitter.after(cast(Operation, value.owner))
    op = emit.insert(StatisticsOp(value, [0, 0]))
    for use in uses:
        use.operation.operands[use.index] = op.result
    return op


def _mark_weights(layer: Layer) -> StatisticsOp:
    weights = computed(layer.weights.value)
    op = StatisticsOp(layer.weights.value, [weights.min(), weights.max()])
    layer.weights.set(Emitter.before(layer.loop.op).value(op))
    return op


def unchanged(values: Array) -> list[Array]:
    return [values]


def _counting(histogram: Histogram) -> Callable[[Array], list[Array]]:
    def observe(values: Array) -> list[Array]:
        histogram.add(values)
        return [values]

    return observe
