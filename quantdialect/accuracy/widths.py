"""Choosing the tensors that need more than the usual width: 16 bits, or floats."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from quantdialect.accuracy.trials import Trial, Trials, Widths
from quantdialect.analysis.dataflow import Dataflow
from quantdialect.analysis.kinds import Kind, kind_of
from quantdialect.dialect import StatisticsOp
from quantdialect.passes.calibration.activations import grid_source
from quantdialect.passes.calibration.layers import layers_of
from quantdialect.passes.calibration.recording import FLOATS
from quantdialect.support.diagnostics import QuantError

RUINED_DB = 10
"""The SNR under which a result is mostly noise."""
_SWAMPED_DB = 20
"""The SNR that a quantizer alone leaves once larger values have taken half of its bits."""
_GOOD_DB = 25
_SLIGHT_GAIN_DB, _WORTHWHILE_GAIN_DB = 6, 10
_MOST_RANKED = 256
"""The most quantizers that are measured one by one to reach a minimum SNR."""


def rescued(trials: Trials, trial: Trial, min_snr: float | None) -> Trial:
    """Finds the cheapest good way around any quantizer in which one range swamps another."""
    _drop_parts_lost_to_weights(trials, trial)
    first = trial.score.decibels
    if first >= min(_SWAMPED_DB, _SWAMPED_DB if min_snr is None else min_snr):
        return trial
    # Other types than those asked for must be well worth it.
    worthwhile = max(_GOOD_DB, first + _WORTHWHILE_GAIN_DB)
    goal, tried = max(worthwhile, min_snr or 0), [trial]
    for widths in _remedies(trials, trial):
        if all(widths != other.widths for other in tried):
            # The runtime may have no kernel for a remedy, or nothing may be left to quantize.
            with suppress(QuantError):
                # A layer's mean input is no guide to the error of its small inputs.
                tried.append(trials.run(widths, "trying other types", corrects_biases=False))
        if tried[-1].score.decibels >= goal:
            return tried[-1]
    best = max(other.score.decibels for other in tried)
    if first >= RUINED_DB and best < worthwhile:
        return trial
    enough = max(best - _SLIGHT_GAIN_DB, min(best, RUINED_DB if min_snr is None else min_snr))
    return next(other for other in tried if other.score.decibels >= enough)


def _drop_parts_lost_to_weights(trials: Trials, trial: Trial) -> None:
    """Stops judging the small values that are noise even with no activation quantized."""
    poor = [p for p in trials.parts if p.description and trial.score.of(p) < _SWAMPED_DB]
    floats = dict.fromkeys(trials.recording.activations, FLOATS)
    if poor and (best := trials.without_activations(floats)):
        lost = [part for part in poor if best.of(part) < trial.score.of(part) + _SLIGHT_GAIN_DB]
        trials.parts = [part for part in trials.parts if part not in lost]
        trial.score.keep(trials.parts)


def _remedies(trials: Trials, trial: Trial) -> Iterator[Widths]:
    """The widths to try on a poor trial, cheapest first. 4-bit weights were asked for, and stay."""
    flow, target = Dataflow(trials.entry.function.body.block), trials.scheme.target
    costs, given = trials.costs(trial), dict(trial.widths)
    recorded = set(trials.recording.activations)
    every = dict.fromkeys(op for op in costs if op in recorded)
    free = [op for op in costs if op in every or trials.scheme.weight_bits == 8]
    swamped = [op for op in free if costs[op] < _SWAMPED_DB]
    # Quantizers that do no great harm alone may do so together.
    for chosen in (swamped, free) if trial.score.decibels < RUINED_DB else (swamped,):
        activations = [op for op in chosen if op in every]
        weights = [op for op in chosen if op not in every]
        wide_weights = dict.fromkeys(weights if 16 in target.weight_widths else (), 16)
        if 16 in target.activation_widths:
            together = every if activations and not target.mixes_widths else activations
            wide = given | dict.fromkeys(together, 16)
            yield from (wide, wide | wide_weights)
        floats = given | dict.fromkeys(activations, FLOATS)
        yield from (floats, floats | wide_weights)
        # A runtime may have no kernel for a layer that is only half in floats.
        yield floats | dict.fromkeys([*weights, *_weights_beside(flow, floats)], FLOATS)


def _weights_beside(flow: Dataflow, floats: Widths) -> Iterator[StatisticsOp]:
    """The weights of the layers whose input or result is one of `floats`."""
    feeding = {op.input for op in floats}
    for op in reversed(list(flow.ops())):
        is_rescaling = kind_of(op) in (Kind.MOVE, Kind.ELEMENTWISE)
        if is_rescaling and not isinstance(op, StatisticsOp) and feeding.intersection(op.results):
            feeding.update(flow.inputs(op))
    for layer in layers_of(flow):
        is_beside = grid_source(flow, layer.input.value) in floats or layer.total in feeding
        if is_beside and isinstance(weights := layer.weights.value.owner, StatisticsOp):
            yield weights


def widened(trials: Trials, start: Trial, min_snr: float) -> Trial:
    """Widens the fewest tensors, worst first, that bisection finds to be enough."""
    activations, weights = _steps(trials, start)
    steps = activations + weights
    best = start.score.decibels

    def with_steps(count: int) -> Trial:
        widths = {op: bits for step in (start.widths, *steps[:count]) for op, bits in step.items()}
        return trials.run(widths, f"trying {len(widths)} wider tensors", start.corrects_biases)

    # Weights are widened only if all the activations together are not enough.
    low = 1
    for high in sorted({len(activations), len(steps)} - {0}):
        trial = with_steps(high)
        if trial.score.decibels >= min_snr:
            return _fewest_steps(with_steps, low, high, trial, min_snr)
        low, best = high + 1, max(best, trial.score.decibels)
    where = f" that {trials.scheme.runtime} has" if trials.scheme.runtime else ""
    raise QuantError(
        f"{min_snr:g} dB cannot be reached: the widest types{where} give {best:.1f} dB"
    )


def _fewest_steps(
    with_steps: Callable[[int], Trial], low: int, high: int, enough: Trial, min_snr: float
) -> Trial:
    """Bisects for the trial with the fewest steps that reaches `min_snr`. `enough` has `high`."""
    while low < high:
        middle = (low + high) // 2
        trial = with_steps(middle)
        if trial.score.decibels >= min_snr:
            high, enough = middle, trial
        else:
            low = middle + 1
    return enough


def _steps(trials: Trials, start: Trial) -> tuple[list[Widths], list[Widths]]:
    """Lists each step up in width, worst first: those of activations, and those of weights."""
    scheme, target = trials.scheme, trials.scheme.target
    recorded = set(trials.recording.activations)
    ranked = [op for op in trials.costs(start, _MOST_RANKED) if op not in start.widths]
    activations: list[Widths] = []
    for bits in (n for n in target.activation_widths if n > scheme.activation_bits):
        wide = {op: bits for op in ranked if op in recorded}
        activations += [{op: bits} for op in wide] if target.mixes_widths or not wide else [wide]
    wider = [n for n in target.weight_widths if n > scheme.weight_bits]
    return activations, [{op: n} for n in wider for op in ranked if op not in recorded]
