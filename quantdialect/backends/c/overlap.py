"""Which layers may write their result over a source, and how far ahead of it they must start."""

from collections.abc import Container, Iterator, Sequence

from quantdialect.backends.c.expressions import Counter, Expr, Reduction, nodes_of
from quantdialect.backends.c.indices import terms_of
from quantdialect.backends.c.lifetimes import Lifetimes
from quantdialect.backends.c.memory import Buffer, Load
from quantdialect.backends.c.schedule import scheduled
from quantdialect.backends.c.steps import LoopNest
from quantdialect.backends.c.tiles.overlap import head_start
from quantdialect.backends.c.tiles.planning import TiledNest


def head_starts(
    lifetimes: Lifetimes, buffers: Container[Buffer]
) -> Iterator[tuple[Buffer, Buffer, int]]:
    """Gives each target, a source that it may overlap, and its head start on that."""
    for moment, layer in lifetimes.layers.items():
        for source, lead in overwritable_sources(layer, moment, lifetimes, buffers).items():
            yield layer.target, source, lead


def overwritable_sources(
    layer: LoopNest, moment: int, lifetimes: Lifetimes, buffers: Container[Buffer]
) -> dict[Buffer, int]:
    """
    Finds the sources, among `buffers`, that a layer is the last to read and may write over, with
    the fewest bytes by which its target must start before each.
    """
    target = layer.target
    if target not in buffers or lifetimes.first[target] != moment:
        return {}
    dying = [
        source
        for source in layer.sources
        if source in buffers and lifetimes.last[source] == moment and _may_alias(target, source)
    ]
    if isinstance(layer, TiledNest):
        leads = {source: head_start(layer, source) for source in dying}
    else:
        layer = scheduled(layer)[0] if dying else layer
        leads = {source: _head_start(layer, source) for source in dying}
    return {
        x: max(lead, 0) for x, lead in leads.items() if lead is not None and lead < target.bytes
    }


def can_run_in_place(layer: LoopNest, source: Buffer) -> bool:
    """Whether its target may be the source itself. Sums are left out, since tiles reorder them."""
    return not nodes_of(Reduction, layer.value) and not _head_start(scheduled(layer)[0], source)


def _may_alias(target: Buffer, source: Buffer) -> bool:
    """Whether C keeps stores to one in order with loads from the other, as it does for bytes."""
    return target.dtype == source.dtype or 1 in (target.dtype.itemsize, source.dtype.itemsize)


def _head_start(layer: LoopNest, source: Buffer) -> int:
    """
    The most by which a store reaches past what a later step of the loops reads. A step reads before
    it stores, and what it reads ahead of its turn is still whole.
    """
    stores, _, highest = _linear(layer.address, layer.target, layer.loops)
    end, lead = highest + layer.target.dtype.itemsize, 0
    for node in nodes_of(Load, layer.value, layer.address):
        if node.memory is source:
            loads, lowest, _ = _linear(node.address, source, layer.loops)
            gains = _gains(layer.loops, stores, loads)
            lead = max([lead, *(end - lowest + gain for gain in gains)])
    return lead


def _linear(address: Expr, buffer: Buffer, loops: Sequence[Counter]) -> tuple[list[int], int, int]:
    """In bytes: how far an address moves with each loop, and the bounds of the rest of it."""
    (factors, offset), size = terms_of(address), buffer.dtype.itemsize
    strides = [factors.pop(loop, 0) * size for loop in loops]
    ends = [(part.low * factor, part.high * factor) for part, factor in factors.items()]
    return strides, (offset + sum(map(min, ends))) * size, (offset + sum(map(max, ends))) * size


def _gains(loops: Sequence[Counter], stores: Sequence[int], loads: Sequence[int]) -> Iterator[int]:
    """
    For each loop, the most that a step's store gains on a later step's load, if that loop is the
    first in which the two steps differ. Both are linear, so it is at a corner.
    """
    rows = [
        (loop.high, store, load) for loop, store, load in zip(loops, stores, loads, strict=True)
    ]
    for number, (last, store, load) in enumerate(rows):
        outer = sum(max(0, (s - x) * n) for n, s, x in rows[:number])
        inner = sum(max(0, s * n) - min(0, x * n) for n, s, x in rows[number + 1 :])
        corners = (0, 1), (0, last), (last - 1, last)
        yield outer + max(store * early - load * late for early, late in corners) + inner
