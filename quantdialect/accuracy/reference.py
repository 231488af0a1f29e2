"""
The float model that a quantized one came from.

Tensors are matched by their values, so the two may come from different frontends and names.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import permutations

import numpy as np
from xdsl.ir import SSAValue

from quantdialect.accuracy.rescaled import nearest_power_of_two, rescaled_to
from quantdialect.accuracy.simulation import Simulation
from quantdialect.analysis.dataflow import Dataflow, readers_of
from quantdialect.analysis.functions import clamp_of
from quantdialect.analysis.kinds import Kind, kind_of
from quantdialect.builder.inlining import inline_calls
from quantdialect.dialect.binding import Binding
from quantdialect.execution.entry import Entry
from quantdialect.execution.stream import Stream
from quantdialect.passes.calibration.layers import layers_of
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import QuantError
from quantdialect.support.elements import is_float

_COMPARED = 4096
_MAX_RELATIVE_ERROR = 0.01
"""Two activations match if their squared difference is under this share of their power."""
_MATCHING_SHARE, _RESCALED_SHARE = 0.8, 0.99
_MAX_PERMUTED_RANK = 5


class Reference:
    def __init__(self, entry: Entry):
        """Lowers `entry` in place."""
        inline_calls(entry.function, entry.functions)
        Binding().store(entry.module)
        entry.lower()
        # It takes an engine's arrays, which no longer show their signedness.
        self._signature = replace(entry.signature, input_signs=())
        self._simulation = Simulation(entry, {})
        self._stream = Stream(self._signature.initial_state)
        self._flow = Dataflow(entry.function.body.blocks[0])
        self._layers = layers_of(self._flow)
        self._by_size: dict[int, dict[SSAValue, Array]] = {}

    def run(self, given: Sequence[Array], reals: Sequence[Array]) -> list[Array]:
        """Runs on `reals`, or else on the `given` arguments, and keeps every tensor."""
        try:
            arguments = self._signature.to_engine(reals)
        except QuantError as error:
            try:
                arguments = self._signature.to_engine(given)
            except QuantError:
                raise QuantError(f"the reference takes other inputs: {error.message}") from None
        trace = self._simulation.trace([*arguments, *self._stream.values])
        self._by_size = {}
        for value, array in trace.items():
            if is_float(array.dtype):
                self._by_size.setdefault(array.size, {})[value] = array
        return self._stream.advance(self._simulation.results(trace))

    def activation_bounds(self, x: Array, low: Array, high: Array) -> tuple[float, float] | None:
        """The clamp that the reference applies to what a quantizer takes as `x` and clamps so."""
        candidates = self._by_size.get(x.size, {})
        rescaled = (
            (value, each) for value, array in candidates.items() for each in _rescalings(array, x)
        )
        best = _nearest(candidates.items(), x, low, high) or _nearest(rescaled, x, low, high)
        return best and _bounds_after(best)

    def constant_like(self, values: Array, steps: Array) -> Array | None:
        """The nearest constant, in the layout of `values`, if most of it is within `steps`."""
        wanted, steps = _thinned(values), _thinned(np.broadcast_to(steps, values.shape))
        arrays = self._by_size.get(values.size, {}).items()
        constants = [array for value, array in arrays if value in self._flow.constant]
        layouts = [layout for array in constants for layout in _layouts(array, values.shape)]

        def nearest(candidates: Iterable[Array], share: float) -> Array | None:
            best, least = None, math.inf
            for candidate in candidates:
                errors = np.abs(_thinned(candidate) - wanted)
                if np.mean(errors <= steps) >= share and _power(errors) < least:
                    best, least = candidate, _power(errors)
            return best

        # A few rescaled channels would pass for clipping, so those are tried before most suffices.
        rescaled = (each for layout in layouts for each in _rescalings(layout, values))
        tries = (layouts, 1), (rescaled, _RESCALED_SHARE), (layouts, _MATCHING_SHARE)
        for candidates, share in tries:
            if (best := nearest(candidates, share)) is not None:
                return best
        return None

    def bias_like(self, bias: Array, weights: Array) -> Array | None:
        """The nearest bias of a layer that has just these `weights`, or zeros if that has none."""
        (wanted, exponents), found = np.frexp(_thinned(weights)), list[Array]()
        for layer in self._layers:
            array = self._by_size.get(weights.size, {}).get(layer.weights.value)
            layouts = () if array is None else _layouts(array, weights.shape)
            for fractions, powers in (np.frexp(_thinned(layout)) for layout in layouts):
                if (fractions == wanted).all():
                    own = layer.bias and self._by_size.get(bias.size, {}).get(layer.bias.value)
                    own = np.zeros(bias.shape) if own is None else own.reshape(bias.shape)
                    if (powers != exponents).any():
                        own = own * nearest_power_of_two(bias / np.where(own, own, 1))
                    found.append(own)
        return min(found, key=lambda other: _power((other - bias).ravel()), default=None)


def _nearest(
    candidates: Iterable[tuple[SSAValue, Array]], x: Array, low: Array, high: Array
) -> SSAValue | None:
    x, low, high = (_thinned(np.broadcast_to(array, x.shape)) for array in (x, low, high))
    clamped, best, least = np.clip(x, low, high), None, math.inf
    for value, array in candidates:
        y = _thinned(array)
        # The quantized model may have dropped an activation, so what counts is the clamped.
        error = _power(np.clip(y, low, high) - clamped) + 1e-3 * _power(y - x)
        # Of near equals, such as a sum before and after a bias of zeros, the last is meant.
        if error <= 1.01 * least + 1e-10 * _power(x) and error < math.inf:
            best, least = value, min(error, least)
    return best if least < _MAX_RELATIVE_ERROR * _power(x) else None


def _rescalings(array: Array, target: Array) -> list[Array]:
    """Fits `array` to `target` if their signs agree, which no scaling changes."""
    agreement = np.sign(_thinned(array) * _thinned(target))
    if array.shape != target.shape or agreement.sum() <= _MATCHING_SHARE * np.abs(agreement).sum():
        return []
    return rescaled_to(array, target)


def _thinned(array: Array) -> Array:
    return array.flat[_places(array.size)].astype(np.float64)


@lru_cache(maxsize=64)
def _places(size: int) -> Array:
    """The indices to compare: scattered, since a stride may meet only one tap of a filter."""
    if size <= _COMPARED:
        return np.arange(size)
    return np.random.default_rng(0).integers(size, size=_COMPARED)


def _power(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return float(finite @ finite) if 2 * finite.size >= values.size else math.inf


def _layouts(array: Array, shape: Sequence[int]) -> list[Array]:
    array, wanted = np.squeeze(array), tuple(size for size in shape if size != 1)
    orders = permutations(range(array.ndim)) if array.ndim <= _MAX_PERMUTED_RANK else ()
    turned = [array.transpose(order) for order in orders]
    fitting = [layout for layout in turned if layout.shape == wanted] or [array]
    return [layout.reshape(shape) for layout in fitting]


def _bounds_after(value: SSAValue) -> tuple[float, float]:
    """The bounds that the value's producer sets, with the clamps that alone read it."""
    _, low, high = clamp_of(value)
    while len(readers := readers_of(value)) == 1 and len(readers[0].results) == 1:
        (result,) = readers[0].results
        clamp = clamp_of(result)
        if kind_of(readers[0]) is not Kind.MOVE:
            if clamp.source is not value:
                break
            low, high = max(low, clamp.low), min(high, clamp.high)
        value = result
    return low, high
