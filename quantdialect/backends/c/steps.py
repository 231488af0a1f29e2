"""What a compiled function does, in order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from quantdialect.backends.c.expressions import Counter, Expr
from quantdialect.backends.c.memory import Buffer, Memory, buffers_in


@dataclass(frozen=True, eq=False)
class LoopNest:
    """Does `target[address] = value`, at each step of `loops`."""

    names: tuple[str, ...]
    loops: tuple[Counter, ...]
    target: Buffer
    address: Expr
    value: Expr
    scratch: tuple[Buffer, ...] = field(default=(), kw_only=True)
    """Parts of the arena that it uses only while it runs."""

    @property
    def sources(self) -> list[Buffer]:
        return buffers_in(self.value, self.address)


@dataclass(frozen=True, eq=False)
class Branch:
    condition: Buffer
    if_true: list["Step"] = field(default_factory=list["Step"])
    if_false: list["Step"] = field(default_factory=list["Step"])


@dataclass(frozen=True, eq=False)
class Repeat:
    """Runs `before`, stops unless the condition holds, runs `after`, and starts again."""

    condition: Buffer
    before: list["Step"] = field(default_factory=list["Step"])
    after: list["Step"] = field(default_factory=list["Step"])


@dataclass(frozen=True, eq=False)
class Check:
    """Ends the function with a failure unless the condition holds."""

    condition: Buffer
    layer: str
    complaint: str


@dataclass(frozen=True, eq=False)
class Call:
    """Calls a declared function, which fills `targets`, and fails if that does."""

    symbol: str
    arguments: tuple[Memory, ...]
    targets: tuple[Buffer, ...]
    layer: str

    @property
    def sources(self) -> list[Buffer]:
        buffers = (memory for memory in self.arguments if isinstance(memory, Buffer))
        return [buffer for buffer in buffers if buffer not in self.targets]


Step = LoopNest | Branch | Repeat | Check | Call


@dataclass(frozen=True)
class Procedure:
    inputs: Sequence[Buffer]
    outputs: Sequence[Buffer]
    steps: list[Step]
    state: Sequence[Buffer] = ()
    """The buffers that outlive a call."""
    reset: Sequence[Step] = ()
    """What gives them their initial values."""


def inner_steps(step: Step) -> tuple[list[Step], ...]:
    match step:
        case LoopNest() | Check() | Call():
            return ()
        case Branch():
            return step.if_true, step.if_false
        case Repeat():
            return step.before, step.after


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for inner in inner_steps(step):
            yield from walk(inner)


def layers_of(steps: Sequence[Step]) -> list[LoopNest]:
    return [step for step in walk(steps) if isinstance(step, LoopNest)]


def drop_unread_layers(procedure: Procedure) -> None:
    everything = list(walk(procedure.steps))
    writers: dict[Buffer, list[LoopNest]] = {}
    for layer in layers_of(procedure.steps):
        writers.setdefault(layer.target, []).append(layer)
    controls = [step for step in everything if not isinstance(step, LoopNest)]
    needed: set[Step] = set(controls)
    pending = [*procedure.outputs, *procedure.state]
    for step in controls:
        pending += step.sources if isinstance(step, Call) else [step.condition]
    while pending:
        for layer in writers.pop(pending.pop(), ()):
            needed.add(layer)
            pending += layer.sources
    for steps in (procedure.steps, *(inner for step in controls for inner in inner_steps(step))):
        steps[:] = [step for step in steps if step in needed]
