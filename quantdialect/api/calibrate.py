"""From a float model and samples of its inputs to a quantized one."""

import math
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from quantdialect.accuracy.naming import LayerNames
from quantdialect.accuracy.sampled import Sample, checked_samples, entry_for, peeked
from quantdialect.accuracy.trials import (
    Quantized,
    Spool,
    Trial,
    Trials,
    leave_floats_for_missing_kernels,
    quantized,
)
from quantdialect.accuracy.widths import RUINED_DB, rescued, widened
from quantdialect.api.saving import save_compactly
from quantdialect.builder.inlining import inline_calls
from quantdialect.builder.values import live_ops
from quantdialect.dialect import (
    DequantizeCastOp,
    QuantizeCastOp,
    QuantizeOp,
    StatisticsOp,
    UniformQuantizedSubChannelType,
)
from quantdialect.dialect.binding import Binding
from quantdialect.execution.options import Options
from quantdialect.execution.reading import Path
from quantdialect.frontends.marks import Shapes
from quantdialect.passes.calibration.embeddings import is_table
from quantdialect.passes.calibration.joins import swamping_joins
from quantdialect.passes.calibration.kept import kept_layers
from quantdialect.passes.calibration.recording import FLOATS, check_is_float
from quantdialect.passes.calibration.scheme import Scheme
from quantdialect.passes.quant_lowering.casts import uniform_element
from quantdialect.support.diagnostics import QuantError, QuantWarning
from quantdialect.support.limits import room_to_recurse

__all__ = ["Calibration", "QuantizedTensor", "calibrate"]

_NEEDS_SAMPLES = (
    "calibration needs samples; --weights-only (weights_only) and --dynamic (dynamic) need none"
)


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
    """The SNR of the worst part of the fused function's results, if there were samples."""
    tensors: tuple[QuantizedTensor, ...]
    widened: tuple[QuantizedTensor, ...] = ()
    """The tensors that needed a wider type, worst first."""
    left_in_floats: tuple[str, ...] = ()
    """The layers that no integer type holds well enough, or that the runtime has no kernel for."""
    worst_part: str | None = None
    """What `snr_db` is the figure of, unless that is simply the one result."""

    def save(self, path: Path) -> None:
        """Writes `module` as the command does: with its layers' names, and 4-bit codes packed."""
        save_compactly(self.module, path)


def calibrate(
    source: ModuleOp | Path,
    samples: Iterable[Sample] | None = None,
    function: str | None = None,
    *,
    activation_bits: int = 8,
    weight_bits: int = 8,
    block_size: int | None = None,
    weights_only: bool = False,
    dynamic: bool = False,
    keep_float: str | Iterable[str] = (),
    min_snr: float | None = None,
    runtime: str | None = None,
    approximate: bool = False,
    shapes: Shapes | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Calibration:
    """
    Quantizes a float model, and measures the result on the samples.

    `samples` has a list or a dict of arguments for each call, and is read once. `weights_only`
    and `dynamic` need none, and 4-bit weights without samples mean the first. `keep_float` has
    patterns for the names of layers. A result under 10 dB is refused, unless `min_snr` allows it.
    `progress` is told of each step. `source` is left as it is.
    """
    patterns = (keep_float,) if isinstance(keep_float, str) else tuple(keep_float)

    def chosen(weights_only: bool) -> Scheme:
        bits = activation_bits, weight_bits
        try:
            return Scheme(*bits, block_size, runtime, weights_only, dynamic, patterns)
        except ValueError as error:
            raise QuantError(str(error)) from None

    if min_snr is not None and (samples is None or not math.isfinite(min_snr)):
        raise QuantError("a minimum SNR needs samples, and must be a finite number")
    binding = Binding(runtime, approximate)
    with room_to_recurse(), tempfile.TemporaryFile() as inputs, tempfile.TemporaryFile() as results:
        first, every = peeked(() if samples is None else samples)
        entry = entry_for(source, Options(function, shapes), first)
        inline_calls(entry.function, entry.functions)
        check_is_float(entry.function)
        # The float function and its trials are run as they are written.
        Binding().store(entry.module)
        has_ranges = samples is not None or any(live_ops(entry.function, StatisticsOp))
        is_implied = not (has_ranges or dynamic) and weight_bits == 4
        scheme = chosen(weights_only or is_implied)
        if scheme.is_static and not has_ranges:
            raise QuantError(_NEEDS_SAMPLES)
        if samples is None:
            leave_floats_for_missing_kernels(model := quantized(entry, scheme), binding)
            return _finished(model, scheme, binding)
        trials = Trials(entry, scheme, binding, progress)
        checked = checked_samples(entry, _announced(every, progress))
        trials.record(checked, Spool(inputs), Spool(results))
        joins = swamping_joins(entry.function, trials.recording.activations)
        trial = rescued(trials, trials.run(joins, "measuring"), min_snr)
        if min_snr is not None and trial.score.decibels < min_snr:
            trial = widened(trials, trial, min_snr)
        elif min_snr is None and trial.score.decibels < RUINED_DB:
            raise _ruined(trials, trial)
        return _measured(trials, trial, binding)


def _announced(samples: Iterable[Sample], progress: Callable[[str], None]) -> Iterator[Sample]:
    for number, sample in enumerate(samples, 1):
        progress(f"recording ranges, sample {number}")
        yield sample


def _ruined(trials: Trials, trial: Trial) -> QuantError:
    part = trial.score.describe_worst(trials.result_labels) or "the result"
    message = f"{part} would be mostly noise, at {trial.score.decibels:.1f} dB"
    if worst := next(iter(trials.costs(trial)), None):
        tensor = _tensors(trial.model)[trial.model.casts[worst]]
        role = "the weights of " * tensor.is_weights
        message += f", above all from the {tensor.bits} bits of {role}{tensor.layer}"
    remedy = "--min-snr (min_snr) widens tensors to reach a higher figure, or accepts a lower one"
    return QuantError(f"{message}; {remedy}")


def _measured(trials: Trials, trial: Trial, binding: Binding) -> Calibration:
    scheme, entry, casts = trials.scheme, trials.entry, trial.model.casts
    tensors, names = _tensors(trial.model), LayerNames(entry.function, entry.input_names)
    # An activation that shares its grid with a wider one is wider too.
    chosen = {**trial.widths, **dict.fromkeys(trials.recording.activations)}
    order = [tensors[casts[op]] for op in chosen if op in casts]
    usual = {False: scheme.activation_bits, True: scheme.weight_bits}
    floats = [names.of(op) for op, bits in trial.widths.items() if bits == FLOATS]
    result = _finished(trials.final_model(trial), scheme, binding)
    return replace(
        result,
        snr_db=trial.score.decibels,
        widened=tuple(tensor for tensor in order if tensor.bits > usual[tensor.is_weights]),
        left_in_floats=tuple(dict.fromkeys([*floats, *result.left_in_floats])),
        worst_part=trial.score.describe_worst(trials.result_labels),
    )


def _finished(model: Quantized, scheme: Scheme, binding: Binding) -> Calibration:
    _warn_of_blocks(model.made)
    if binding.runtime:
        binding.store(model.entry.module)
        # This refuses or lists the layers that cannot have the runtime's bits.
        model.entry.copy().form()
    tensors = _tensors(model)
    floats = [
        t.layer
        for op, t in tensors.items()
        if isinstance(op, QuantizeCastOp) and op.keeps_floats is not None
    ]
    floats = dict.fromkeys([*kept_layers(model.entry.function, scheme.keep_float), *floats])
    return Calibration(model.entry.module, None, tuple(tensors.values()), (), tuple(floats))


def _tensors(model: Quantized) -> dict[Operation, QuantizedTensor]:
    names = LayerNames(model.entry.function, model.entry.input_names)

    def described(op: Operation) -> QuantizedTensor:
        is_weights = isinstance(op, DequantizeCastOp)
        codes = op.operands[0] if is_weights else op.results[0]
        storage = op.storage if isinstance(op, QuantizeOp) else uniform_element(codes).storage
        return QuantizedTensor(names.of(op), is_weights, storage.bits)

    return {op: described(op) for op in model.made}


def _warn_of_blocks(casts: Sequence[Operation]) -> None:
    weights = [op for op in casts if isinstance(op, DequantizeCastOp) and not is_table(op.result)]
    types = [uniform_element(op.input) for op in weights]
    count = sum(isinstance(type, UniformQuantizedSubChannelType) for type in types)
    if count and any(isinstance(op, QuantizeCastOp) for op in casts):
        message = (
            f"{count} of {len(types)} layers have weights in blocks, whose sums stay in floats; "
            "with a block size of 0, they fuse to integers"
        )
        warnings.warn(QuantWarning(message), stacklevel=2)
