"""The place of each buffer in the caller's memory."""

from dataclasses import dataclass, field
from itertools import accumulate
from math import gcd

from quantdialect.backends.c.lifetimes import Lifetimes
from quantdialect.backends.c.memory import Buffer
from quantdialect.backends.c.overlap import head_starts
from quantdialect.backends.c.steps import LoopNest, Procedure, Step
from quantdialect.support.placement import Block, end_of, packed

_WORD = 4


@dataclass(frozen=True)
class Arena:
    offsets: dict[Buffer, int]
    alignment: int
    """Offsets count from the first address that is a multiple of this."""
    bytes: int
    """With room to reach that address."""
    peak: LoopNest | None = None
    """The layer during which the most bytes are in use."""
    given_alignment: int = 0
    """
    What the caller must keep to, if it finds inputs and outputs here. The offsets of buffers that
    need no more count from the first byte.
    """
    in_use: dict[Step, int] = field(default_factory=dict[Step, int])
    """The bytes that hold something during each layer and call."""

    def is_shifted(self, buffer: Buffer) -> bool:
        """Whether its offset counts from the aligned address."""
        return buffer.dtype.itemsize > self.given_alignment

    def may_overlap(self, *buffers: Buffer) -> bool:
        if not self.given_alignment or not all(buffer in self.offsets for buffer in buffers):
            return False
        slack = self.alignment - self.given_alignment
        ends = (self.offsets[x] + x.bytes + slack * self.is_shifted(x) for x in buffers)
        return max(self.offsets[buffer] for buffer in buffers) < min(ends)


def plan_arena(procedure: Procedure, has_io: bool = False) -> Arena:
    """`has_io` takes the inputs and outputs in, and lets a layer's result overlap its sources."""
    lifetimes, ports = Lifetimes(procedure), [*procedure.inputs, *procedure.outputs]
    outside = {*procedure.state, *(() if has_io else ports)}
    buffers = [buffer for buffer in lifetimes.first if buffer not in outside]
    alignment = max((buffer.dtype.itemsize for buffer in buffers), default=1)
    given = max((buffer.dtype.itemsize for buffer in ports), default=1) if has_io else 0

    def shift(buffer: Buffer) -> int:
        """How far it may lie past its offset, while others do not."""
        return alignment - given if 0 < given < buffer.dtype.itemsize else 0

    def block(buffer: Buffer) -> Block:
        # Tiles load words, which takes a core longer where they are not aligned.
        step = max(buffer.dtype.itemsize, gcd(buffer.bytes, _WORD) if has_io else 1)
        lifetime = lifetimes.first[buffer], lifetimes.last[buffer]
        return Block(buffer.bytes + shift(buffer), step, *lifetime)

    blocks = {buffer: block(buffer) for buffer in buffers}
    leads = {
        (blocks[target], blocks[source]): lead + max(shift(target) - shift(source), 0)
        for target, source, lead in (head_starts(lifetimes, blocks) if has_io else ())
    }
    places = packed([*blocks.values()], leads)
    in_use = lifetimes.bytes_in_use(buffers)
    for target, source in leads:
        ends = (places[each] + each.bytes for each in (target, source))
        in_use[target.first] -= max(min(ends) - max(places[target], places[source]), 0)
    busiest = max(lifetimes.layers, key=lambda moment: in_use[moment], default=0)
    offsets = {buffer: places[blocks[buffer]] for buffer in buffers}
    size = end_of(places) + (0 if has_io else alignment - 1)
    steps = (*lifetimes.layers.items(), *lifetimes.calls.items())
    by_step: dict[Step, int] = {step: in_use[moment] for moment, step in steps}
    return Arena(offsets, alignment, size, lifetimes.layers.get(busiest), given, by_step)


def plan_state(procedure: Procedure) -> Arena:
    """Places the state's buffers one after another, the widest elements first."""
    buffers = sorted(procedure.state, key=lambda buffer: -buffer.dtype.itemsize)
    *starts, end = accumulate((buffer.bytes for buffer in buffers), initial=0)
    alignment = buffers[0].dtype.itemsize if buffers else 1
    return Arena(dict(zip(buffers, starts, strict=True)), alignment, end + alignment - 1)
