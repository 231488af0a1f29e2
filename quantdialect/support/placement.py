"""Finding offsets for blocks of memory, so that those in use at the same time keep apart."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush
from itertools import accumulate

_MAX_LIVE = 256
_MAX_HALVINGS = 12
_SEARCH_BREADTH = 48
"""Blocks in use, times the layouts of them that the search keeps."""


@dataclass(frozen=True, eq=False)
class Block:
    bytes: int
    alignment: int
    first: int
    last: int
    """The moments of its first and its last use."""


Offsets = dict[Block, int]
Leads = Mapping[tuple[Block, Block], int]
"""Pairs that may overlap, if the first starts at least so many bytes before the second."""


def packed(blocks: Sequence[Block], leads: Leads) -> Offsets:
    """Places blocks, which are in the order of their first use. They overlap only if that pays."""
    if (neighbours := _neighbours(blocks)) is None:
        return _reusing_equal_places(blocks)
    apart = _Packer(blocks, neighbours, {})
    offsets = apart.by_first_fit()
    if not leads:
        return offsets
    packer = _Packer(blocks, neighbours, leads)
    offsets = packer.tightened(min(offsets, packer.by_first_fit(), key=end_of))
    end = end_of(offsets)
    needed = {pair: lead for pair, lead in leads.items() if apart.in_use[pair[0].first] > end}
    return _Packer(blocks, neighbours, needed).within(end) or offsets


def end_of(offsets: Offsets) -> int:
    return max((offset + block.bytes for block, offset in offsets.items()), default=0)


def _neighbours(blocks: Sequence[Block]) -> dict[Block, list[Block]] | None:
    """Finds the blocks in use together with each, or None if there are too many pairs."""
    neighbours: dict[Block, list[Block]] = {}
    live: list[Block] = []
    for block in blocks:
        live = [other for other in live if other.last >= block.first]
        if len(live) > _MAX_LIVE:
            return None
        neighbours[block] = list(live)
        for other in live:
            neighbours[other].append(block)
        live.append(block)
    return neighbours


def _reusing_equal_places(blocks: Sequence[Block]) -> Offsets:
    """A block follows one of its size and alignment that is no longer in use, if there is one."""
    offsets: Offsets = {}
    places: dict[tuple[int, int], list[tuple[int, int]]] = {}
    end = 0
    for block in blocks:
        # A heap of the moment at which each place was last used, with its offset.
        equal = places.setdefault((block.bytes, block.alignment), [])
        if equal and equal[0][0] < block.first:
            offsets[block] = heappop(equal)[1]
        else:
            offsets[block] = end + -end % block.alignment
            end = offsets[block] + block.bytes
        heappush(equal, (block.last, offsets[block]))
    return offsets


@dataclass(frozen=True)
class _Layout:
    """The blocks in use after one was placed, which is the last of them."""

    live: tuple[tuple[Block, int], ...]
    before: "_Layout | None"


@dataclass(frozen=True)
class _Packer:
    blocks: Sequence[Block]
    neighbours: Mapping[Block, Sequence[Block]]
    leads: Leads

    @cached_property
    def in_use(self) -> list[int]:
        """The bytes of all blocks at each moment."""
        changes = [0] * (max((block.last for block in self.blocks), default=0) + 2)
        for block in self.blocks:
            changes[block.first] += block.bytes
            changes[block.last + 1] -= block.bytes
        return list(accumulate(changes))

    def by_first_fit(self) -> Offsets:
        def pressure(block: Block) -> tuple[int, int]:
            return max(self.in_use[block.first : block.last + 1]), block.bytes

        blocks = self.blocks
        offsets = self._first_fit(sorted(blocks, key=lambda block: -block.bytes))
        if self.leads or end_of(offsets) > max(self.in_use):
            # No one order is best for every network.
            orders = sorted(blocks, key=pressure, reverse=True), blocks, blocks[::-1]
            offsets = min([offsets, *map(self._first_fit, orders)], key=end_of)
        return offsets

    def _first_fit(self, order: Sequence[Block]) -> Offsets:
        offsets: Offsets = {}
        room = sum(block.bytes + block.alignment for block in order)
        for block in order:
            placed = [(x, offsets[x]) for x in self.neighbours[block] if x in offsets]
            offsets[block] = next(self._places(block, placed, room))
        return offsets

    def _places(self, block: Block, placed: Iterable[tuple[Block, int]], end: int) -> Iterator[int]:
        """The lowest and the highest offset of each gap that holds the block, going up."""
        barred = sorted(
            (
                offset - self.leads.get((block, other), block.bytes),
                offset + self.leads.get((other, block), other.bytes),
            )
            for other, offset in placed
        )
        lowest, limit = 0, end - block.bytes
        for highest, after in (*barred, (limit, 0)):
            highest = min(highest, limit)
            if lowest <= highest:
                yield from (lowest, highest - highest % block.alignment)
            lowest = max(lowest, after + -after % block.alignment)

    def tightened(self, offsets: Offsets) -> Offsets:
        """Looks for a smaller end by bisection."""
        too_small = max(block.bytes for block in self.blocks) - 1
        for _ in range(_MAX_HALVINGS):
            if (end := (too_small + end_of(offsets)) // 2) <= too_small:
                break
            if found := self.within(end):
                offsets = found
            else:
                too_small = end
        return offsets

    def within(self, end: int) -> Offsets | None:
        """
        Places the blocks as time goes on, each at either side of a gap. A result that overlaps its
        source moves down, so it needs the source high up, and one that does not may need it low.
        The search therefore keeps the highest and the lowest layouts.
        """
        layouts = [_Layout((), None)]
        for block, following in zip(self.blocks, [*self.blocks[1:], self.blocks[-1]], strict=True):
            found: dict[tuple[tuple[Block, int], ...], _Layout] = {}
            for layout in layouts:
                live = [pair for pair in layout.live if pair[0].last >= block.first]
                for offset in self._places(block, live, end):
                    new = _Layout((*live, (block, offset)), layout)
                    found.setdefault(
                        tuple(x for x in new.live if x[0].last >= following.first), new
                    )
            if not found:
                return None
            ranked = sorted(found, key=lambda live: sum(x.bytes * offset for x, offset in live))
            kept = max(_SEARCH_BREADTH // 2 // max(len(ranked[0]), 1), 1)
            del ranked[kept:-kept]
            layouts = [found[live] for live in ranked]
        offsets: Offsets = {}
        layout = layouts[0]
        while layout.before is not None:
            offsets.update(layout.live[-1:])
            layout = layout.before
        return offsets
