"""Placing buffers in one arena, so that those in use at the same time do not overlap."""

from collections.abc import Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import accumulate

from quantdialect.backends.c.memory import Buffer
from quantdialect.backends.c.steps import (
    Call,
    Check,
    LoopNest,
    Procedure,
    Repeat,
    Step,
    inner_steps,
)

_MAX_LIVE = 256


@dataclass(frozen=True)
class Arena:
    offsets: dict[Buffer, int]
    alignment: int
    peak: LoopNest | None
    """The layer during which the most bytes are in use."""

    @property
    def bytes(self) -> int:
        """The arena's size, with room to align any address."""
        return _end(self.offsets) + self.alignment - 1


class _Lifetimes:
    """The first and the last moment at which each buffer is used."""

    def __init__(self, steps: Sequence[Step]):
        self.first: dict[Buffer, int] = {}
        self.last: dict[Buffer, int] = {}
        self.moments: list[Step] = []
        self._follow(steps)

    def _use(self, step: Step, buffers: Sequence[Buffer]) -> None:
        for buffer in buffers:
            self.first.setdefault(buffer, len(self.moments))
            self.last[buffer] = len(self.moments)
        self.moments.append(step)

    def _follow(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if isinstance(step, LoopNest):
                self._use(step, [step.target, *step.sources, *step.scratch])
                continue
            if isinstance(step, Call):
                self._use(step, [*step.targets, *step.sources])
                continue
            if isinstance(step, Check):
                self._use(step, [step.condition])
                continue
            start = len(self.moments)
            before, after = inner_steps(step)
            self._follow(before)
            self._use(step, [step.condition])
            self._follow(after)
            if isinstance(step, Repeat):
                # What a loop takes from outside, it needs again in the next round.
                self._use(step, [b for b, at in self.first.items() if at < start <= self.last[b]])


def plan_arena(procedure: Procedure) -> Arena:
    lifetimes = _Lifetimes(procedure.steps)
    outside = {*procedure.inputs, *procedure.outputs, *procedure.state}
    buffers = [buffer for buffer in lifetimes.first if buffer not in outside]
    changes = [0] * (len(lifetimes.moments) + 1)
    for buffer in buffers:
        changes[lifetimes.first[buffer]] += buffer.bytes
        changes[lifetimes.last[buffer] + 1] -= buffer.bytes
    in_use = list(accumulate(changes))
    if (neighbours := _neighbours(buffers, lifetimes)) is None:
        offsets = _reusing_equal_places(buffers, lifetimes)
    else:
        offsets = _tightest(buffers, neighbours, lifetimes, in_use)
    layers = [
        pair
        for pair in zip(in_use, lifetimes.moments, strict=False)
        if isinstance(pair[1], LoopNest)
    ]
    peak = max(layers, key=lambda pair: pair[0], default=(0, None))[1]
    alignment = max((buffer.dtype.itemsize for buffer in buffers), default=1)
    return Arena(offsets, alignment, peak if isinstance(peak, LoopNest) else None)


def plan_state(procedure: Procedure) -> Arena:
    """Places the state's buffers one after another, the widest elements first."""
    buffers = sorted(procedure.state, key=lambda buffer: -buffer.dtype.itemsize)
    starts = accumulate((buffer.bytes for buffer in buffers), initial=0)
    alignment = buffers[0].dtype.itemsize if buffers else 1
    return Arena(dict(zip(buffers, starts, strict=False)), alignment, None)


def _neighbours(
    buffers: Sequence[Buffer], lifetimes: _Lifetimes
) -> dict[Buffer, list[Buffer]] | None:
    """Finds the buffers in use together with each, or None if there are too many pairs."""
    neighbours: dict[Buffer, list[Buffer]] = {}
    live: list[Buffer] = []
    for buffer in buffers:
        live = [other for other in live if lifetimes.last[other] >= lifetimes.first[buffer]]
        if len(live) > _MAX_LIVE:
            return None
        neighbours[buffer] = list(live)
        for other in live:
            neighbours[other].append(buffer)
        live.append(buffer)
    return neighbours


def _reusing_equal_places(buffers: Sequence[Buffer], lifetimes: _Lifetimes) -> dict[Buffer, int]:
    """A buffer follows one of its size and alignment that is no longer in use, if there is one."""
    offsets: dict[Buffer, int] = {}
    places: dict[tuple[int, int], list[tuple[int, int]]] = {}
    end = 0
    for buffer in buffers:
        # A heap of the moment at which each place was last used, with its offset.
        equal = places.setdefault((buffer.bytes, buffer.dtype.itemsize), [])
        if equal and equal[0][0] < lifetimes.first[buffer]:
            offsets[buffer] = heappop(equal)[1]
        else:
            offsets[buffer] = end + -end % buffer.dtype.itemsize
            end = offsets[buffer] + buffer.bytes
        heappush(equal, (lifetimes.last[buffer], offsets[buffer]))
    return offsets


def _tightest(
    buffers: Sequence[Buffer],
    neighbours: dict[Buffer, list[Buffer]],
    lifetimes: _Lifetimes,
    in_use: Sequence[int],
) -> dict[Buffer, int]:

    def pressure(buffer: Buffer) -> tuple[int, int]:
        return max(in_use[lifetimes.first[buffer] : lifetimes.last[buffer] + 1]), buffer.bytes

    offsets = _first_fit(sorted(buffers, key=lambda buffer: -buffer.bytes), neighbours)
    if _end(offsets) > max(in_use):
        # No one order is best for every network.
        orders = sorted(buffers, key=pressure, reverse=True), buffers, buffers[::-1]
        offsets = min([offsets, *(_first_fit(order, neighbours) for order in orders)], key=_end)
    return offsets


def _first_fit(
    order: Sequence[Buffer], neighbours: dict[Buffer, list[Buffer]]
) -> dict[Buffer, int]:
    offsets: dict[Buffer, int] = {}
    for buffer in order:
        placed = [(offsets[other], other.bytes) for other in neighbours[buffer] if other in offsets]
        offset = 0
        for start, size in sorted(placed):
            if offset + buffer.bytes <= start:
                break
            end = start + size
            offset = max(offset, end + -end % buffer.dtype.itemsize)
        offsets[buffer] = offset
    return offsets


def _end(offsets: dict[Buffer, int]) -> int:
    return max((offset + buffer.bytes for buffer, offset in offsets.items()), default=0)
