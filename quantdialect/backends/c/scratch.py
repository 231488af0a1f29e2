"""Keeping the tiles' gathered windows from being what sizes the arena."""

from dataclasses import replace

from quantdialect.backends.c.lifetimes import Lifetimes
from quantdialect.backends.c.overlap import overwritable_sources
from quantdialect.backends.c.steps import LoopNest, Procedure, Step, inner_steps, walk
from quantdialect.backends.c.tiles.matrix import MatrixKernel
from quantdialect.backends.c.tiles.planning import TiledNest
from quantdialect.backends.c.tiles.sliding import SlidingKernel

_ALLOWANCE = 512
"""Bytes, which are fewer than an interpreter's records of the smallest model."""


def limit_scratch(procedure: Procedure) -> None:
    """
    Gives a layer a smaller tile, or none, if its windows would take the arena past what the
    tensors alone need when none of them overlap.
    """
    lifetimes = Lifetimes(procedure)
    scratch = (buffer for layer in lifetimes.layers.values() for buffer in layer.scratch)
    tensors = lifetimes.first.keys() - {*procedure.state, *scratch}
    in_use = lifetimes.bytes_in_use(tensors)
    ceiling = max(in_use) + _ALLOWANCE
    smaller: dict[Step, LoopNest] = {}
    for moment, layer in lifetimes.layers.items():
        while isinstance(layer, TiledNest) and (windows := layer.kernel.scratch):
            leads = overwritable_sources(layer, moment, lifetimes, tensors).items()
            shared = max((min(layer.target.bytes - n, x.bytes) for x, n in leads), default=0)
            if windows.bytes <= (room := ceiling - in_use[moment] + shared):
                break
            smaller[lifetimes.layers[moment]] = layer = _with_windows_within(layer, room)
    blocks = [inner for step in walk(procedure.steps) for inner in inner_steps(step)]
    for steps in (procedure.steps, *blocks):
        steps[:] = [smaller.get(step, step) for step in steps]


def _with_windows_within(layer: TiledNest, room: int) -> LoopNest:
    product, core = layer.kernel.product, layer.kernel.core
    kernel = MatrixKernel.of(product, core, room) or SlidingKernel.of(product, core)
    if kernel is None:
        return LoopNest(layer.names, layer.loops, layer.target, layer.address, layer.value)
    scratch = tuple(buffer for buffer in (kernel.scratch, layer.pooled) if buffer)
    return replace(layer, kernel=kernel, scratch=scratch)
