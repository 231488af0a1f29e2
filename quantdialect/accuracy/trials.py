"""Quantizing one float function with various widths, and measuring each outcome."""

import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import IO, NamedTuple, cast

from xdsl.dialects.builtin import f32
from xdsl.ir import Operation

from quantdialect.accuracy.ablation import Ablation
from quantdialect.accuracy.decisions import keep_first_results, return_deciding_floats
from quantdialect.accuracy.grouped_costs import grouped_costs
from quantdialect.accuracy.judging import Score, parts_of
from quantdialect.accuracy.padded_tokens import PaddedTokens, TokenScore
from quantdialect.accuracy.reference import Reference
from quantdialect.analysis.dataflow import Dataflow
from quantdialect.builder.values import live_ops
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp, StatisticsOp
from quantdialect.dialect.base import flag
from quantdialect.dialect.binding import Binding
from quantdialect.execution.entry import Entry
from quantdialect.execution.options import Options
from quantdialect.frontends.marks import result_names
from quantdialect.interpreter.engine import Interpreter
from quantdialect.passes.calibration.conversion import convert
from quantdialect.passes.calibration.dynamic import with_input_quantizer
from quantdialect.passes.calibration.layers import layers_of
from quantdialect.passes.calibration.means import InputMeans, has_means, last_layers
from quantdialect.passes.calibration.outliers import Screening
from quantdialect.passes.calibration.recording import INPUT_MEANS, QUANTIZED_INPUT_MEANS, Recording
from quantdialect.passes.calibration.samples import blame_sample, check_finite
from quantdialect.passes.calibration.scheme import Scheme
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import QuantError, QuantWarning
from quantdialect.text.dense import dense_from_array

_RANKING_SAMPLES, _ESTIMATING_SAMPLES = 16, 4
_CORRECTING_SAMPLES = 8
"""The fewest samples that correct a bias. The mean error of fewer is mostly chance."""

Widths = Mapping[StatisticsOp, int]
"""The bits of each tensor that is not to have the scheme's width."""


class Spool:
    """Lists of arrays, on disk so that memory stays flat. All are written before any is read."""

    def __init__(self, file: IO[bytes]):
        self._file, self.count = file, 0

    def append(self, arrays: Sequence[Array]) -> None:
        pickle.dump(arrays, self._file)
        self.count += 1

    def __iter__(self) -> Iterator[list[Array]]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self.count))


class Quantized(NamedTuple):
    entry: Entry
    made: list[Operation]
    """Each activation's quantizer, and the `dcast` of each layer's weights."""
    casts: dict[StatisticsOp, Operation]
    """For each of the float function's statistics, the cast that took its place."""


class Trial(NamedTuple):
    widths: Widths
    corrects_biases: bool
    model: Quantized
    score: Score


def quantized(entry: Entry, scheme: Scheme, corrects_biases: bool = True) -> Quantized:
    """A copy of a function, with casts for its statistics and weights."""
    copy = entry.copy()
    marks, twins = (list(live_ops(side.function, StatisticsOp)) for side in (entry, copy))
    for twin in () if corrects_biases else twins:
        twin.attributes.pop(INPUT_MEANS, None)
    made = convert(copy.function, scheme)
    if not made:
        raise QuantError(f"@{copy.function.sym_name.data} has nothing that can be quantized")
    casts = {op: made[twin] for op, twin in zip(marks, twins, strict=True) if twin in made}
    return Quantized(copy, list(made.values()), casts)


def leave_floats_for_missing_kernels(model: Quantized, binding: Binding) -> None:
    """Asks for floats in each layer for which the runtime has no integer kernel."""
    if binding.runtime is None or binding.approximate:
        return
    entry = model.entry.copy()
    replace(binding, approximate=True).store(entry.module)
    with warnings.catch_warnings(record=True, action="always", category=QuantWarning) as caught:
        entry.form()
    layers = [each.message.where for each in caught or () if isinstance(each.message, QuantWarning)]
    places, made = set(map(id, layers)), set(model.made)
    for op in model.made:
        if isinstance(op, QuantizeCastOp) and id(op.location) in places:
            for each in (op, *_weights_before(op, made)):
                each.keeps_floats = flag(True)


def _weights_before(qcast: QuantizeCastOp, made: set[Operation]) -> Iterator[DequantizeCastOp]:
    """The `dcast`s of the weights of the layer that `qcast` ends."""
    values = [qcast.input]
    for value in values:
        if isinstance(op := value.owner, DequantizeCastOp):
            yield from [op] if op in made else ()
        elif isinstance(op, Operation):
            values += [operand for operand in op.operands if operand not in values]


def _cost(ablation: Ablation, made: Operation) -> float | None:
    """Wider weights also free their layer of its run-time quantizer, so the worse one counts."""
    costs = map(ablation.output_snr_db, with_input_quantizer(made))
    return min((cost for cost in costs if cost is not None), default=None)


class Trials:
    """Records a float function once, and then quantizes and measures it with any widths."""

    def __init__(
        self, entry: Entry, scheme: Scheme, binding: Binding, progress: Callable[[str], None]
    ):
        self.entry, self.scheme, self._binding, self._progress = entry, scheme, binding, progress
        self.recording, self._padding = (
            Recording(entry.function, scheme),
            PaddedTokens(entry.input_names),
        )
        self._result_count = len(entry.function.function_type.outputs)
        names = [*map(repr, result_names(entry.function))] or range(self._result_count)
        self.result_labels = [f"result {name}" for name in names]
        for number in return_deciding_floats(entry.function):
            self.result_labels.append(f"the floats behind {self.result_labels[number]}")

    def record(self, samples: Iterable[list[Array]], inputs: Spool, results: Spool) -> None:
        """Finds the ranges, and the parts of the results to judge by. Call it before any trial."""

        def spooled() -> Iterator[list[Array]]:
            for arguments in samples:
                inputs.append(arguments)
                yield arguments

        self._screening = screening = Screening(self.entry.function, spooled())
        self._inputs, self._results = inputs, results
        self._progress("looking for loud channels")
        self.recording.balance(self.entry.functions, screening.cleaned(inputs), self.scheme)
        kept, bits = map(self._noted, screening.cleaned(inputs)), self.scheme.activation_bits
        for number, expected in self.recording.run(self.entry.functions, kept, bits):
            self._progress(f"recording ranges, sample {number + 1} of {inputs.count}")
            with blame_sample(number):
                check_finite(expected[: self._result_count], "the float model's result")
            if number not in screening.silent:
                results.append(self._padding.zeroed(expected))
        self.parts = parts_of(results, screening.has_pauses)

    def _noted(self, sample: tuple[int, list[Array]]) -> tuple[int, list[Array]]:
        self._padding.note(sample[1])
        return sample

    def _new_score(self) -> Score:
        return TokenScore(self.parts, self._padding)

    def run(self, widths: Widths, step: str, corrects_biases: bool = True) -> Trial:
        """Quantizes with `widths` and measures. Raises if the runtime has no kernel for them."""
        self._progress("choosing types")
        self.recording.set_widths(widths, self.scheme.activation_bits)
        model = self._corrected() if corrects_biases else quantized(self.entry, self.scheme, False)
        leave_floats_for_missing_kernels(model, self._binding)
        entry = model.entry.copy(Options(fuse=True))
        self._binding.store(entry.module)
        # Only the layers of the trial that is chosen are worth listing.
        with warnings.catch_warnings(action="ignore", category=QuantWarning):
            entry.lower()
        return Trial(widths, corrects_biases, model, self._score(entry, step))

    def final_model(self, trial: Trial) -> Quantized:
        """The trial's model, less the results that were only added to judge it by."""
        keep_first_results(trial.model.entry.function, self._result_count)
        return trial.model

    def without_activations(self, widths: Widths) -> Score | None:
        """What the weights alone allow, given `widths` that leave each activation in floats."""
        if len(widths) == len(list(live_ops(self.entry.function, StatisticsOp))):
            return None
        self.recording.set_widths(widths, self.scheme.activation_bits)
        entry = quantized(self.entry, replace(self.scheme, block_size=self._block), False).entry
        entry.lower()
        return self._score(entry, "measuring the weights")

    @property
    def _block(self) -> int | None:
        """The block size of the other trials, which a runtime only allows before float inputs."""
        scheme = self.scheme
        is_chosen = scheme.weight_bits == 4 and scheme.is_static
        return scheme.weight_block(4, True) if is_chosen else scheme.block_size

    def costs(self, trial: Trial, most_measured: int = 64) -> dict[StatisticsOp, float]:
        """
        The SNR that each quantizer alone would leave, worst first. Each takes a run of its own, so
        if there are more than `most_measured`, the figures are estimates.
        """
        casts, meter, step = trial.model.casts, self._new_score, "ranking the quantizers"
        if len(casts) > most_measured:
            samples = (arguments for arguments, _ in self._samples(step, _ESTIMATING_SAMPLES))
            costs = grouped_costs(self.entry, casts, samples, meter)
        else:
            ablation = Ablation(trial.model.entry, Reference(self.entry.copy()), meter)
            for arguments, _ in self._samples(step, _RANKING_SAMPLES):
                ablation.add(arguments)
            costs = {op: _cost(ablation, made) for op, made in casts.items()}
        known = {op: float("inf") if cost is None else cost for op, cost in costs.items()}
        return dict(sorted(known.items(), key=lambda item: item[1]))

    def _corrected(self) -> Quantized:
        """Quantizes, with last biases that make up for the mean error of everything before them."""
        layers = layers_of(flow := Dataflow(self.entry.function.body.block))
        marked = [layer for layer in layers if isinstance(layer.weights.value.owner, StatisticsOp)]
        last = last_layers(flow, layers) & {layer.loop.op for layer in marked}
        if self._results.count < _CORRECTING_SAMPLES or not last:
            return quantized(self.entry, self.scheme)
        entry = quantized(self.entry, self.scheme).entry
        pairs = zip(layers, layers_of(Dataflow(entry.function.body.block)), strict=True)
        means = {a: InputMeans(b) for a, b in pairs if a.loop.op in last and has_means(a)}
        entry.lower()
        probes = {mean.probe: mean.add for mean in means.values()}
        interpreter = Interpreter(entry.functions, observers=probes)
        # The samples are those of the float means, silent ones included.
        for number, arguments in self._screening.cleaned(self._inputs):
            self._progress(f"correcting biases, sample {number + 1} of {self._inputs.count}")
            interpreter.call(entry.function.body, arguments)
        marks = {cast(Operation, layer.weights.value.owner): m.values for layer, m in means.items()}
        for stats, values in marks.items():
            if values is not None:
                stats.attributes[QUANTIZED_INPUT_MEANS] = dense_from_array(values, f32)
        model = quantized(self.entry, self.scheme)
        # They hold for these widths only.
        for stats in marks:
            stats.attributes.pop(QUANTIZED_INPUT_MEANS, None)
        return model

    def _score(self, lowered: Entry, step: str) -> Score:
        score, interpreter = self._new_score(), Interpreter(lowered.functions)
        for arguments, expected in self._samples(step):
            score.add_results(expected, interpreter.call(lowered.function.body, arguments))
        return score

    def _samples(
        self, step: str, most: int | None = None
    ) -> Iterator[tuple[list[Array], list[Array]]]:
        """The samples to judge by, with their results: all, or `most` of them, evenly spread."""
        kept, silent = self._screening.cleaned(self._inputs), self._screening.silent
        judged = (arguments for number, arguments in kept if number not in silent)
        count = min(self._results.count, most or self._results.count)
        stride = self._results.count // count
        pairs = islice(zip(judged, self._results, strict=True), 0, count * stride, stride)
        for number, pair in enumerate(pairs, 1):
            self._progress(f"{step}, sample {number} of {count}")
            self._padding.note(pair[0])
            yield pair
