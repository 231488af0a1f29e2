"""When each buffer is in use."""

from collections.abc import Iterable, Sequence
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


class Lifetimes:
    """The first and the last moment at which each buffer is used, in the order of the first."""

    def __init__(self, procedure: Procedure):
        self.first: dict[Buffer, int] = {}
        self.last: dict[Buffer, int] = {}
        self.layers: dict[int, LoopNest] = {}
        """By their moments."""
        self.calls: dict[int, Call] = {}
        self._moments: list[Sequence[Buffer]] = []
        self._use(procedure.inputs)
        self._follow(procedure.steps)
        self._use(procedure.outputs)

    def bytes_in_use(self, buffers: Iterable[Buffer]) -> list[int]:
        """What these buffers take together, at each moment."""
        changes = [0] * (len(self._moments) + 1)
        for buffer in buffers:
            changes[self.first[buffer]] += buffer.bytes
            changes[self.last[buffer] + 1] -= buffer.bytes
        return list(accumulate(changes))

    def _use(self, buffers: Sequence[Buffer]) -> None:
        for buffer in buffers:
            self.first.setdefault(buffer, len(self._moments))
            self.last[buffer] = len(self._moments)
        self._moments.append(buffers)

    def _follow(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if isinstance(step, LoopNest):
                self.layers[len(self._moments)] = step
                self._use([step.target, *step.sources, *step.scratch])
                continue
            if isinstance(step, Call):
                self.calls[len(self._moments)] = step
                self._use([*step.targets, *step.sources])
                continue
            if isinstance(step, Check):
                self._use([step.condition])
                continue
            start = len(self._moments)
            before, after = inner_steps(step)
            self._follow(before)
            self._use([step.condition])
            self._follow(after)
            if isinstance(step, Repeat):
                # What a loop takes from outside, it needs again in the next round.
                used = {buffer for moment in self._moments[start:] for buffer in moment}
                self._use([buffer for buffer in used if self.first[buffer] < start])
