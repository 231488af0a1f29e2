"""One layer's loops as C statements. Each value is computed in the outermost loop that can."""

import re
from collections import ChainMap
from collections import Counter as Tally
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from itertools import count

from quantdialect.backends.c.expressions import (
    Counter,
    Expr,
    Literal,
    Reduction,
    Variable,
    c_type,
    nodes,
)
from quantdialect.backends.c.indices import LinearExpr
from quantdialect.backends.c.integers import cast
from quantdialect.backends.c.memory import Load, Memory, assuming
from quantdialect.backends.c.steps import LoopNest

LANE_LOOP = "LANE_LOOP"
"""A macro that stands before each loop over lanes in a reduction."""

_MAX_INLINE = 56
_BRACKETS = re.compile(r"\([^()\[\]]*\)|\[[^()\[\]]*\]")

_Finish = Callable[[Sequence[Expr]], None]


def statements_of(
    layer: LoopNest, lane: Counter | None, name_of: Callable[[Memory], str]
) -> list[str]:
    statements = Statements(name_of, lane)
    statements.write(layer)
    return statements.lines


class Statements:
    def __init__(self, name_of: Callable[[Memory], str], lane: Counter | None = None):
        self.lines: list[str] = []
        self._name_of = name_of
        self._lane = lane
        self._known: ChainMap[Expr, str] = ChainMap()
        self._counters: dict[Counter, str] = {} if lane is None else {lane: "lane"}
        self._numbers = count()

    def write(self, layer: LoopNest) -> None:
        def store(roots: Sequence[Expr]) -> None:
            address, value = self.texts(roots)
            self.line(f"{self._name_of(layer.target)}[{address}] = {value};")

        self._nest(layer.loops, [layer.address, cast(layer.value, layer.target.dtype)], store)

    def line(self, text: str) -> None:
        self.lines.append("  " * len(self._known.maps) + text)

    @contextmanager
    def block(self, head: str) -> Generator[None]:
        if head == "else":
            self.lines[-1] += " else {"
        else:
            self.line(f"{head} {{".lstrip())
        self._known = self._known.new_child()
        yield
        self._known = self._known.parents
        self.line("}")

    @contextmanager
    def loop(self, loop: Counter, prefix: str = "") -> Generator[None]:
        name = self._counters.setdefault(loop, f"i{len(self._counters) - bool(self._lane)}")
        with self.block(f"{prefix}for (int32_t {name} = 0; {name} < {loop.extent}; {name}++)"):
            self._known[loop] = name
            yield

    def _unbound(self, node: Expr) -> set[Expr]:
        return {variable for variable in node.free if variable not in self._known}

    def _nest(self, loops: Sequence[Counter], roots: Sequence[Expr], finish: _Finish) -> None:
        if not loops:
            return finish(roots)
        self._hoist(roots)
        parts = nodes(roots, self._known)
        if condition := self._lane_guard(parts):
            # The choice between data and padding is made once for all lanes.
            for head, holds in ((f"if ({self.texts([condition])[0]})", True), ("else", False)):
                with self.block(head):
                    settled = [assuming(x, condition, holds, self._known) for x in roots]
                    self._nest(loops, settled, finish)
            return None
        is_lanes = loops[0] is self._lane
        for part in parts if is_lanes else ():
            if isinstance(part, Reduction) and self._unbound(part) == {self._lane}:
                self._reduce(part, loops)
        with self.loop(loops[0], f"{LANE_LOOP} " if is_lanes else ""):
            return self._nest(loops[1:], roots, finish)

    def _lane_guard(self, parts: Sequence[Expr]) -> Expr | None:
        """The one condition of the loads that differ between lanes, if it is known by now."""
        loads = [part for part in parts if isinstance(part, Load) and self._lane in part.free]
        conditions = list({load.condition for load in loads if load.condition})
        return conditions[0] if len(conditions) == 1 and not self._unbound(conditions[0]) else None

    def _hoist(self, roots: Sequence[Expr]) -> None:
        """Names what the loops that follow need, and can be computed before them."""
        ready = {node for node in nodes(roots, self._known) if not self._unbound(node)}
        ready.update(self._known)
        needed = [*roots, *(operand for node in nodes(roots, ready) for operand in node.operands)]
        self._define([node for node in needed if node in ready], are_named=True)

    def _reduce(self, node: Reduction, lanes: Sequence[Counter]) -> None:
        """
        Writes a reduction. `lanes` is the loop over lanes, or empty for a single running result.
        """
        slots: dict[Expr, str] = {}
        for variable in node.running:
            name = f"acc{next(self._numbers)}"
            self.line(f"{c_type(variable.dtype)} {name}{f'[{lanes[0].extent}]' if lanes else ''};")
            slots[variable] = f"{name}[lane]" if lanes else name

        def assign(values: Sequence[Expr]) -> None:
            with self._scope(slots):
                # Each new value may read all the old ones.
                if len(slots) > 1:
                    values = [self._copy(value) for value in values]
                for slot, text in zip(slots.values(), self.texts(values), strict=True):
                    if text != slot:
                        self.line(f"{slot} = {text};")

        for loops, values in (((), node.starts), (node.loops, node.steps)):
            converted = [cast(x, each.dtype) for x, each in zip(values, node.running, strict=True)]
            self._nest([*loops, *lanes], converted, assign)
        self._known[node] = slots[node.running[0]]

    @contextmanager
    def _scope(self, names: dict[Expr, str]) -> Generator[None]:
        before = dict(self._known.maps[0])
        self._known.update(names)
        yield
        self._known.maps[0] = before

    def _copy(self, value: Expr) -> Expr:
        copy = Variable("", (), value.dtype, value.low, value.high)
        self._name(copy, self.texts([value])[0])
        return copy

    def _name(self, node: Expr, text: str) -> None:
        self._known[node] = name = f"v{next(self._numbers)}"
        self.line(f"const {self._type_of(node)} {name} = {text};")

    def _type_of(self, node: Expr) -> str:
        return c_type(node.dtype)

    def texts(self, roots: Sequence[Expr]) -> list[str]:
        return self._define(roots, are_named=False)

    def _define(self, roots: Sequence[Expr], are_named: bool) -> list[str]:
        """The C of each root, after the statements that it needs."""
        for node in nodes(roots, self._known):
            if isinstance(node, Reduction) and not self._unbound(node):
                self._reduce(node, [])
        parts = nodes(roots, self._known)
        uses = Tally(roots)
        for node in parts:
            for number, operand in enumerate(node.operands):
                uses[operand] += node.template.count(f"{{{number}}}")
        texts = ChainMap[Expr, str]({}, *self._known.maps)
        for node in parts:
            text = self._text(node, [texts[operand] for operand in node.operands])
            is_trivial = isinstance(node, Literal) or text.isidentifier()
            is_root = node in roots
            is_long = len(text) > _MAX_INLINE and not is_root and not isinstance(node, LinearExpr)
            is_shared = uses[node] > 1 and (
                not isinstance(node, LinearExpr) or len(node.operands) > 1
            )
            if not is_trivial and (is_shared or is_long or (is_root and are_named)):
                self._name(node, text)
            else:
                texts[node] = text
        return [texts[root] for root in roots]

    def _text(self, node: Expr, operands: Sequence[str]) -> str:
        texts = [
            text if _is_delimited(node.template, number) else _grouped(text)
            for number, text in enumerate(operands)
        ]
        memory = self._name_of(node.memory) if isinstance(node, Load) else ""
        return node.template.format(*texts, memory=memory)


def _is_delimited(template: str, number: int) -> bool:
    """Whether an operand stands only where it needs no parentheses."""
    field = re.escape(f"{{{number}}}")
    alone = re.findall(rf"(?:\A|[(\[]|, ){field}(?=\Z|[)\],])", template)
    return len(alone) == template.count(f"{{{number}}}")


def _grouped(text: str) -> str:
    """Casts, calls and subscripts bind tightly enough. Every other operator has spaces."""
    outside, removed = text, 1
    while removed:
        outside, removed = _BRACKETS.subn("", outside)
    return f"({text})" if " " in outside or text.startswith("-") else text
