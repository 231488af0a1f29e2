"""From a float model and samples of its inputs to a quantized one."""

import math
import pickle
import tempfile
import warnings
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any, NamedTuple, cast

from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import Operation

from quantdialect.api.ablation import Ablation
from quantdialect.api.entry import Entry
from quantdialect.api.loading import Path
from quantdialect.api.reference import Reference
from quantdialect.api.sampled import entry_for, peeked
from quantdialect.api.simulation import Powers
from quantdialect.backends.numpy.interpreter import Interpreter
from quantdialect.builder.inlining import inline_calls
from quantdialect.dialect import (
    DequantizeCastOp,
    QuantizeCastOp,
    StatisticsOp,
    UniformQuantizedSubChannelType,
)
from quantdialect.frontends.marks import Shapes
from quantdialect.passes._common import live_ops
from quantdialect.passes.calibration.conversion import convert
from quantdialect.passes.calibration.dataflow import Dataflow
from quantdialect.passes.calibration.layers import layers_of
from quantdialect.passes.calibration.means import InputMeans, has_means, last_layers
from quantdialect.passes.calibration.recording import (
    QUANTIZED_INPUT_MEANS,
    Recording,
    check_is_float,
)
from quantdialect.passes.calibration.samples import blame_sample, check_finite
from quantdialect.passes.calibration.scheme import Scheme
from quantdialect.passes.lowering.casts import uniform_element
from quantdialect.passes.measuring.naming import LayerNames
from quantdialect.support.diagnostics import QuantError, QuantWarning
from quantdialect.support.elements import Array
from quantdialect.support.limits import room_to_recurse
from quantdialect.text.dense import dense_from_array

__all__ = ["Calibration", "QuantizedTensor", "calibrate"]

_RANKING_SAMPLES = 16
_CORRECTING_SAMPLES = 8
"""The mean error of fewer is mostly chance."""


class QuantizedTensor(NamedTuple):
    layer: str
    """The layer that makes it, or that uses it as weights."""
    is_weights: bool
    bits: int


@dataclass(frozen=True)
class Calibration:
    module: ModuleOp
    """The function with typed casts, which `fuse-quant-ops` turns into integer arithmetic."""
    snr_db: float | None
    """That of the fused function's output on the samples, if there were any."""
    tensors: tuple[QuantizedTensor, ...]
    widened: tuple[QuantizedTensor, ...] = ()
    """Those that `min_snr` made wider, worst first."""


def calibrate(
    source: ModuleOp | Path,
    samples: Iterable[Sequence[Any]] | None = None,
    function: str | None = None,
    *,
    activation_bits: int = 8,
    weight_bits: int = 8,
    block_size: int | None = None,
    min_snr: float | None = None,
    runtime: str | None = None,
    shapes: Shapes | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Calibration:
    """
    `samples` has a list of arguments for each call, and is read once. Without it, 4-bit weights
    are all that can be quantized. `progress` is told of each step. `source` is left as it is.
    """
    try:
        scheme = Scheme(activation_bits, weight_bits, block_size, runtime)
    except ValueError as error:
        raise QuantError(str(error)) from None
    if min_snr is not None and (samples is None or not math.isfinite(min_snr)):
        raise QuantError("a minimum SNR needs samples, and must be a finite number")
    with room_to_recurse(), tempfile.TemporaryFile() as file:
        first, every = peeked(() if samples is None else samples)
        entry = entry_for(source, function, shapes, first)
        inline_calls(entry.function, entry.functions)
        check_is_float(entry.function)
        calibrator = _Calibrator(entry, scheme, _Spool(file), progress)
        if samples is None:
            return calibrator.without_samples()
        return calibrator.with_samples(every, min_snr)


_Spooled = tuple[list[Array], list[Array]]


class _Spool:
    """The samples and the float model's results for them, on disk so that memory stays flat."""

    def __init__(self, file: IO[bytes]):
        self._file, self.count = file, 0

    def append(self, arrays: Sequence[Array]) -> None:
        pickle.dump(arrays, self._file)

    def __iter__(self) -> Iterator[_Spooled]:
        self._file.seek(0)
        for _ in range(self.count):
            yield pickle.load(self._file), pickle.load(self._file)


class _Trial(NamedTuple):
    entry: Entry
    made: list[Operation]
    """Each activation's `qcast`, and the `dcast` of each layer's weights."""
    casts: dict[StatisticsOp, Operation]
    """For each of the float function's statistics, the cast that took its place."""


class _Calibrator:
    def __init__(
        self, entry: Entry, scheme: Scheme, spool: _Spool, progress: Callable[[str], None]
    ):
        self._entry, self._scheme, self._spool, self._progress = entry, scheme, spool, progress

    def without_samples(self) -> Calibration:
        has_ranges = any(live_ops(self._entry.function, StatisticsOp))
        if not has_ranges and self._scheme.weight_bits != 4:
            raise QuantError("calibration needs samples; without them it can make 4-bit weights")
        return self._result(self._quantized(), None)

    def with_samples(self, samples: Iterable[Sequence[Any]], min_snr: float | None) -> Calibration:
        entry, recording = self._entry, Recording(self._entry.function)
        checked = self._checked(samples)
        for results in recording.run(entry.functions, checked, self._scheme.activation_bits):
            with blame_sample(self._spool.count):
                check_finite(results, "the float model's result")
            self._spool.append(results)
            self._spool.count += 1
        trial = self._corrected()
        snr_db = self._measured(trial, "measuring")
        if min_snr is None or snr_db >= min_snr:
            return self._result(trial, snr_db)
        return self._widened(recording, self._worst_first(trial), min_snr)

    def _checked(self, samples: Iterable[Sequence[Any]]) -> Iterator[list[Array]]:
        for number, sample in enumerate(samples):
            self._progress(f"recording ranges, sample {number + 1}")
            with blame_sample(number):
                arguments = self._entry.checked_arguments(sample)
            self._spool.append(arguments)
            yield arguments

    def _copy(self, entry: Entry) -> Entry:
        return Entry(entry.module, self._name, runtime=self._scheme.runtime)

    def _quantized(self) -> _Trial:
        self._progress("choosing types")
        copy = self._copy(self._entry)
        marks = [list(live_ops(side.function, StatisticsOp)) for side in (self._entry, copy)]
        made = convert(copy.function, self._scheme)
        if not made:
            raise QuantError(f"@{copy.function.sym_name.data} has nothing that can be quantized")
        casts = {op: made[twin] for op, twin in zip(*marks, strict=True) if twin in made}
        return _Trial(copy, list(made.values()), casts)

    def _corrected(self) -> _Trial:
        """The last layers' biases also make up for the mean error of everything before them."""
        layers = layers_of(flow := Dataflow(self._entry.function.body.block))
        last = last_layers(flow, layers)
        if self._spool.count < _CORRECTING_SAMPLES or not last:
            return self._quantized()
        entry = self._quantized().entry
        pairs = zip(layers, layers_of(Dataflow(entry.function.body.block)), strict=True)
        means = {a: InputMeans(b) for a, b in pairs if a.loop.op in last and has_means(a)}
        entry.lower()
        probes = {mean.probe: mean.add for mean in means.values()}
        interpreter = Interpreter(entry.functions, observers=probes)
        for arguments, _ in self._samples("correcting biases"):
            interpreter.call(entry.function.body, arguments)
        marks = {cast(Operation, layer.weights.value.owner): m.values for layer, m in means.items()}
        for stats, values in marks.items():
            if values is not None:
                stats.attributes[QUANTIZED_INPUT_MEANS] = dense_from_array(values, f32)
        trial = self._quantized()
        # They hold for these widths only.
        for stats in marks:
            stats.attributes.pop(QUANTIZED_INPUT_MEANS, None)
        return trial

    def _samples(self, step: str, most: int | None = None) -> Iterator[_Spooled]:
        """All of them, or at `most` so many that are evenly spread."""
        count = min(self._spool.count, most or self._spool.count)
        stride = self._spool.count // count
        for number, sample in enumerate(islice(self._spool, 0, count * stride, stride), 1):
            self._progress(f"{step}, sample {number} of {count}")
            yield sample

    def _measured(self, trial: _Trial, step: str) -> float:
        entry, powers = self._copy(trial.entry), Powers()
        entry.lower(fuse=True)
        interpreter = Interpreter(entry.functions)
        for arguments, expected in self._samples(step):
            powers.add_results(expected, interpreter.call(entry.function.body, arguments))
        return powers.decibels

    def _worst_first(self, trial: _Trial) -> list[tuple[StatisticsOp, int]]:
        """Each step up in width: those of activations, and then those of weights."""
        ablation = Ablation(trial.entry, Reference(Entry(self._entry.module, self._name)))
        for arguments, _ in self._samples("ranking the quantizers", _RANKING_SAMPLES):
            ablation.add(arguments)
        costs = {op: ablation.output_snr_db(made) for op, made in trial.casts.items()}
        ranked = sorted(costs, key=lambda op: math.inf if (db := costs[op]) is None else db)
        activations = [op for op in ranked if isinstance(trial.casts[op], QuantizeCastOp)]
        weights = [op for op in ranked if isinstance(trial.casts[op], DequantizeCastOp)]
        scheme, target = self._scheme, self._scheme.target
        return [
            *(
                (op, n)
                for n in target.activation_widths
                if n > scheme.activation_bits
                for op in activations
            ),
            *((op, n) for n in target.weight_widths if n > scheme.weight_bits for op in weights),
        ]

    @property
    def _name(self) -> str:
        return self._entry.function.sym_name.data

    def _widened(
        self, recording: Recording, steps: list[tuple[StatisticsOp, int]], min_snr: float
    ) -> Calibration:
        """Takes the fewest of `steps`, in their order, that bisection finds to be enough."""
        ratios: dict[int, float] = {}
        enough: dict[int, _Trial] = {}

        def is_enough(count: int) -> bool:
            widths = dict(steps[:count])
            for op in dict(steps):
                recording.set_bits(op, widths.get(op), self._scheme.activation_bits)
            trial = self._corrected()
            ratios[count] = self._measured(trial, f"trying {len(widths)} wider tensors")
            if ratios[count] >= min_snr:
                enough.clear()
                enough[count] = trial
            return count in enough

        # Weights are widened only if all the activations together are not enough.
        start, activations = 1, sum(map(recording.is_activation, (op for op, _ in steps)))
        for end in sorted({activations, len(steps)} - {0} or {0}):
            if is_enough(end):
                bisect_left(range(end), True, start, key=is_enough)
                ((count, trial),) = enough.items()
                return self._result(trial, ratios[count], list(dict(steps)))
            start = end + 1
        where = f" that {self._scheme.runtime} has" if self._scheme.runtime else ""
        raise QuantError(
            f"{min_snr:g} dB cannot be reached: the widest types{where} give "
            f"{max(ratios.values()):.1f} dB"
        )

    def _result(
        self, trial: _Trial, snr_db: float | None, order: Sequence[StatisticsOp] = ()
    ) -> Calibration:
        names = LayerNames(trial.entry.function, self._entry.input_names)

        def described(op: Operation) -> QuantizedTensor:
            is_weights = isinstance(op, DequantizeCastOp)
            type = uniform_element(op.operands[0] if is_weights else op.results[0])
            return QuantizedTensor(names.of(op), is_weights, type.storage.bits)

        def is_wider(tensor: QuantizedTensor) -> bool:
            usual = self._scheme.weight_bits if tensor.is_weights else self._scheme.activation_bits
            return tensor.bits > usual

        _warn_of_blocks(trial.made)
        widened = filter(is_wider, (described(trial.casts[op]) for op in order))
        tensors = map(described, trial.made)
        return Calibration(trial.entry.module, snr_db, tuple(tensors), tuple(widened))


def _warn_of_blocks(casts: Sequence[Operation]) -> None:
    types = [uniform_element(op.input) for op in casts if isinstance(op, DequantizeCastOp)]
    count = sum(isinstance(type, UniformQuantizedSubChannelType) for type in types)
    if count and len(types) < len(casts):
        message = (
            f"{count} of {len(types)} layers have weights in blocks, whose sums stay in floats; "
            "with a block size of 0, they fuse to integers"
        )
        warnings.warn(QuantWarning(message), stacklevel=2)
