"""Placing buffers in one arena, so that those in use at the same time do not overlap."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from quantdialect.backends.c.memory import Buffer
from quantdialect.backends.c.steps import Check, Layer, Procedure, Repeat, Step, inner_steps


@dataclass(frozen=True)
class Arena:
    offsets: dict[Buffer, int]
    alignment: int
    peak: Layer | None
    """The layer during which the most bytes are in use."""

    @property
    def bytes(self) -> int:
        """With room to align any address."""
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
            if isinstance(step, Layer):
                self._use(step, [step.target, *step.sources])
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
    outside = {*procedure.inputs, *procedure.outputs}
    buffers = [buffer for buffer in lifetimes.first if buffer not in outside]
    changes = [0] * (len(lifetimes.moments) + 1)
    neighbours: dict[Buffer, list[Buffer]] = {}
    live: list[Buffer] = []
    for buffer in buffers:
        changes[lifetimes.first[buffer]] += buffer.bytes
        changes[lifetimes.last[buffer] + 1] -= buffer.bytes
        live = [other for other in live if lifetimes.last[other] >= lifetimes.first[buffer]]
        neighbours[buffer] = list(live)
        for other in live:
            neighbours[other].append(buffer)
        live.append(buffer)
    in_use = list(accumulate(changes))

    def pressure(buffer: Buffer) -> tuple[int, int]:
        return max(in_use[lifetimes.first[buffer] : lifetimes.last[buffer] + 1]), buffer.bytes

    offsets = _first_fit(sorted(buffers, key=lambda buffer: -buffer.bytes), neighbours)
    if _end(offsets) > max(in_use):
        # No one order is best for every network.
        orders = sorted(buffers, key=pressure, reverse=True), buffers, buffers[::-1]
        offsets = min([offsets, *(_first_fit(order, neighbours) for order in orders)], key=_end)
    layers = [
        pair for pair in zip(in_use, lifetimes.moments, strict=False) if isinstance(pair[1], Layer)
    ]
    peak = max(layers, key=lambda pair: pair[0], default=(0, None))[1]
    alignment = max((buffer.dtype.itemsize for buffer in buffers), default=1)
    return Arena(offsets, alignment, peak if isinstance(peak, Layer) else None)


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
