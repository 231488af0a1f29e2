"""
Computing a stored tensor again where it is read, if that takes less RAM.

So a softmax keeps the maximum and the sum of one row in registers, and not those of all rows in the
arena, and no wide intermediate of a resize is stored.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from quantdialect.backends.c.expressions import (
    Counter,
    Expr,
    Reduction,
    nodes,
    nodes_of,
    rewrite,
    substitute,
)
from quantdialect.backends.c.fusion import FEWEST_SAVED
from quantdialect.backends.c.indices import flatten, unflatten
from quantdialect.backends.c.integers import cast
from quantdialect.backends.c.lifetimes import Lifetimes
from quantdialect.backends.c.memory import Buffer, ConstantBuffer, Load, buffers_in
from quantdialect.backends.c.schedule import scheduled
from quantdialect.backends.c.steps import Call, LoopNest, Procedure, inner_steps, walk

_MAX_READERS = 8
_MAX_NODES = 1000
_MAX_WORK = 4
"""As a multiple of what the layers did that have become one."""


def recompute(procedure: Procedure) -> None:
    """Moves layers into their readers."""
    steps = list(walk(procedure.steps))
    lifetimes = Lifetimes(procedure)
    moments = {layer: moment for moment, layer in lifetimes.layers.items()}
    blocks = [procedure.steps, *(inner for step in steps for inner in inner_steps(step))]
    needed = {*procedure.inputs, *procedure.outputs, *procedure.state}
    for step in steps:
        if not isinstance(step, LoopNest):
            needed.update(
                [*step.sources, *step.targets] if isinstance(step, Call) else [step.condition]
            )
    layers = _Layers(lifetimes, procedure.state)
    for block in blocks:
        own = dict.fromkeys(moments[step] for step in block if isinstance(step, LoopNest))
        for moment in own:
            target = layers.at[moment].target
            if target not in needed and layers.readers[target] <= own.keys():
                layers.move_into_readers(moment)
        kept = (layers.at.get(moments[x]) if isinstance(x, LoopNest) else x for x in block)
        block[:] = [step for step in kept if step is not None]


class _Layers:
    """A procedure's layers, which are known by their moments."""

    def __init__(self, lifetimes: Lifetimes, state: Sequence[Buffer]):
        self.at = dict(lifetimes.layers)
        self.readers: dict[Buffer, set[int]] = defaultdict(set)
        self._writers: dict[Buffer, set[int]] = defaultdict(set)
        self._last = lifetimes.last | dict.fromkeys(state, max(self.at, default=0))
        self._first_work: dict[int, int] = {}
        for moment, layer in self.at.items():
            self._writers[layer.target].add(moment)
            for source in layer.sources:
                self.readers[source].add(moment)

    def move_into_readers(self, moment: int) -> None:
        """Does so if it is safe, saves memory and adds little work."""
        layer = self.at[moment]
        readers, sources = self.readers[layer.target], layer.sources
        if not 0 < len(readers) <= _MAX_READERS or len(self._writers[layer.target]) > 1:
            return
        end = max(readers)
        kept_longer = sum(source.bytes for source in sources if self._last[source] < end)
        if layer.target.bytes - kept_longer < FEWEST_SAVED or not _can_move(layer):
            return
        if any(moment <= when <= end for source in sources for when in self._writers[source]):
            return
        merged: dict[int, tuple[LoopNest, int]] = {}
        for reader in readers:
            work = self._work_at_first(moment) + self._work_at_first(reader)
            new = _merged(layer, self.at[reader])
            if new is None or _work(new) > _MAX_WORK * work:
                return
            merged[reader] = new, work
        for reader, (new, work) in merged.items():
            self.at[reader], self._first_work[reader] = new, work
        del self.at[moment]
        for source in sources:
            self.readers[source].remove(moment)
            self.readers[source].update(readers)
            self._last[source] = max(self._last[source], end)

    def _work_at_first(self, moment: int) -> int:
        return self._first_work.get(moment) or _work(self.at[moment])


def _can_move(layer: LoopNest) -> bool:
    """Whether a layer fills its target in order, and sums no products with weights."""
    shape = [loop.extent for loop in layer.loops]
    address = flatten(layer.loops, shape)
    loads = nodes_of(Load, *nodes_of(Reduction, layer.value))
    weights = (x for x in loads if isinstance(x.memory, ConstantBuffer) and not buffers_in(x))
    is_whole = layer.address is address and address.high + 1 == layer.target.size
    return is_whole and not any(weights)


def _merged(layer: LoopNest, reader: LoopNest) -> LoopNest | None:
    """The reader, with the layer's value in the place of each load of its target."""
    target, shape = layer.target, [loop.extent for loop in layer.loops]
    own = {loop for reduction in nodes_of(Reduction, layer.value) for loop in reduction.loops}
    rounds = _rounds(reader)
    for node in nodes_of(Load, reader.value, reader.address):
        if node.memory is not target:
            continue
        is_in_a_sum = not node.free <= set(reader.loops)
        is_repeated = is_in_a_sum and _times(node, rounds) > target.size
        if node.condition or is_repeated or not own.isdisjoint(node.free):
            return None

    def change(node: Expr) -> Expr:
        if not isinstance(node, Load) or node.memory is not target:
            return node
        place = dict(zip(layer.loops, unflatten(node.address, shape), strict=True))
        return cast(substitute(layer.value, place), target.dtype)

    address, value = rewrite(reader.address, change), rewrite(reader.value, change)
    names = tuple(dict.fromkeys([*layer.names, *reader.names]))
    is_small = len(nodes([address, value])) <= _MAX_NODES
    return replace(reader, names=names, address=address, value=value) if is_small else None


def _work(layer: LoopNest) -> int:
    """About how many operations a layer does. Each is in the outermost loop that it can be."""
    layer = scheduled(layer)[0]
    rounds = _rounds(layer)
    return sum(_times(node, rounds) for node in nodes([layer.address, layer.value]))


def _rounds(layer: LoopNest) -> dict[Expr, int]:
    """How often the body of each loop runs, which is how often a running result changes."""
    rounds: dict[Expr, int] = {}

    def enter(loops: tuple[Counter, ...], times: int) -> int:
        for loop in loops:
            times *= loop.extent
            rounds[loop] = max(rounds.get(loop, 0), times)
        return times

    enter(layer.loops, 1)
    for reduction in reversed(nodes_of(Reduction, layer.value)):
        times = enter(reduction.loops, _times(reduction, rounds))
        rounds.update(dict.fromkeys(reduction.running, times))
    return rounds


def _times(node: Expr, rounds: Mapping[Expr, int]) -> int:
    return max((rounds.get(variable, 1) for variable in node.free), default=1)
