"""State in the caller's memory: the steps that set it to its initial values, and that renew it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from quantdialect.backends.c import tensors
from quantdialect.backends.c.expressions import Expr, rewrite, shared
from quantdialect.backends.c.fusion import Tensors
from quantdialect.backends.c.indices import flatten
from quantdialect.backends.c.memory import Buffer, Load, Memory, buffers_in
from quantdialect.backends.c.overlap import can_run_in_place
from quantdialect.backends.c.steps import Call, Check, LoopNest, Procedure, Step, inner_steps, walk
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


def renew_in_place(procedure: Procedure) -> None:
    """
    Builds a next value in the state itself, and not in the arena, where nothing that follows needs
    the old one or can fail. So a delay line is shifted where it lies.
    """
    steps, state = procedure.steps, {*procedure.state}
    effects = [_Effects(step) for step in steps] if state else []
    last_read = {x: number for number, each in enumerate(effects) for x in each.reads}
    last_write = {x: number for number, each in enumerate(effects) for x in each.writes}
    first_write = {x: number for number, each in [*enumerate(effects)][::-1] for x in each.writes}
    last_failure = max((number for number, each in enumerate(effects) if each.may_fail), default=-1)
    filled = (x for step in walk(steps) if isinstance(step, Call) for x in step.targets)
    fixed = {*state, *procedure.inputs, *procedure.outputs, *filled}
    homes: dict[Memory, Buffer] = {}
    for number, step in enumerate(steps):
        if not isinstance(step, LoopNest) or (old := step.target) not in state:
            continue
        if (new := _copied(step)) is None or new in fixed or new not in first_write:
            continue
        start, read = first_write[new], last_read.get(old, -1)
        if last_failure >= start or last_write[new] > number or read > start:
            continue
        first = steps[start]
        if read < start or (isinstance(first, LoopNest) and can_run_in_place(first, old)):
            homes.setdefault(new, old)
    blocks = [inner for step in walk(steps) for inner in inner_steps(step)]
    for block in (steps, *blocks) if homes else ():
        moved = (_moved(x, homes) if isinstance(x, LoopNest) else x for x in block)
        block[:] = [x for x in moved if not isinstance(x, LoopNest) or _copied(x) is not x.target]


def _copied(layer: LoopNest) -> Buffer | None:
    """The buffer that a layer only copies, as a whole, to one of the same kind."""
    value, target = layer.value, layer.target
    if not isinstance(value, Load) or not isinstance(source := value.memory, Buffer):
        return None
    address = flatten(layer.loops, [loop.extent for loop in layer.loops])
    is_whole = value.operands == (address,) == (layer.address,) and address.high + 1 == target.size
    kinds = {(each.dtype, each.size, each.bounds) for each in (source, target)}
    return source if is_whole and len(kinds) == 1 else None


def _moved(layer: LoopNest, homes: Mapping[Memory, Buffer]) -> LoopNest:
    def change(node: Expr) -> Expr:
        if isinstance(node, Load) and node.memory in homes:
            return shared(replace(node, memory=homes[node.memory]))
        return node

    address, value = rewrite(layer.address, change), rewrite(layer.value, change)
    target = homes.get(layer.target, layer.target)
    return replace(layer, target=target, address=address, value=value)


class _Effects:
    def __init__(self, outermost: Step):
        steps = list(walk([outermost]))
        self.may_fail = any(isinstance(step, Check | Call) for step in steps)
        layers = [step for step in steps if isinstance(step, LoopNest)]
        self.reads = {buffer for layer in layers for buffer in layer.sources}
        self.writes = {layer.target for layer in layers}

    def must_precede(self, later: "_Effects") -> bool:
        return self.may_fail or bool(self.writes & later.reads or self.reads & later.writes)
