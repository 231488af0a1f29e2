"""State in the caller's memory: the steps that set it to its initial values, and that renew it."""

from collections.abc import Sequence
from dataclasses import replace

from quantdialect.backends.c import tensors
from quantdialect.backends.c.fusion import Tensors
from quantdialect.backends.c.memory import Buffer, buffers_in
from quantdialect.backends.c.steps import Call, Check, LoopNest, Step, walk
from quantdialect.backends.c.tensors import LazyTensor
from quantdialect.dialect.state import StateVariable


def reset_steps(
    known: Tensors,
    variables: Sequence[StateVariable],
    held: Sequence[tuple[Buffer, LazyTensor]],
) -> list[Step]:
    with known.inside(steps := []):
        for variable, (buffer, like) in zip(variables, held, strict=True):
            initial = tensors.constant(variable.initial, like.element)
            known.write(replace(initial, layers=(f"initial {variable.name}",)), buffer)
    return steps


def renew(
    known: Tensors,
    variables: Sequence[StateVariable],
    buffers: Sequence[Buffer],
    values: Sequence[LazyTensor],
) -> None:
    """
    Adds the steps that store the next values. Each comes as early as it can, so that its sources
    leave the arena, but after all that can fail, so that a failed call leaves the state as it was.
    """
    with known.inside(added := []):
        named = [
            replace(value, layers=value.layers or (variable.name,))
            for variable, value in zip(variables, values, strict=True)
        ]
        # Any new value may read any old one.
        copies = [
            value if {*buffers}.isdisjoint(buffers_in(value.value)) else known.stored(value)
            for value in named
        ]
        for buffer, value, copy in zip(buffers, named, copies, strict=True):
            known.write(replace(copy, layers=value.layers), buffer)
    effects = [_Effects(step) for step in known.steps] if added else []
    for step in added:
        new, place = _Effects(step), len(effects)
        while place and not effects[place - 1].must_precede(new):
            place -= 1
        known.steps.insert(place, step)
        effects.insert(place, new)


class _Effects:
    def __init__(self, outermost: Step):
        steps = list(walk([outermost]))
        self.may_fail = any(isinstance(step, Check | Call) for step in steps)
        layers = [step for step in steps if isinstance(step, LoopNest)]
        self.reads = {buffer for layer in layers for buffer in layer.sources}
        self.writes = {layer.target for layer in layers}

    def must_precede(self, later: "_Effects") -> bool:
        return self.may_fail or bool(self.writes & later.reads or self.reads & later.writes)
