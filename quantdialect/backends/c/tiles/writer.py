"""The statements that tiles are made of: partly unrolled loops, registers and pointers."""

from collections import Counter as Tally
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager

from quantdialect.backends.c.expressions import (
    Counter,
    Expr,
    Variable,
    c_type,
    counter,
    literal,
    nodes,
    nodes_of,
    rewrite,
)
from quantdialect.backends.c.indices import LinearExpr, index_of, linear, terms_of
from quantdialect.backends.c.memory import Load, Memory, load
from quantdialect.backends.c.statements import Statements
from quantdialect.backends.c.tiles.products import Place
from quantdialect.backends.c.tiles.vectors import VECTOR, is_vector
from quantdialect.support.arrays import DType


class TileWriter(Statements):
    def __init__(self, name_of: Callable[[Memory], str]):
        self._pointers: dict[Memory, str] = {}
        super().__init__(lambda memory: self._pointers.get(memory) or name_of(memory))

    def _type_of(self, node: Expr) -> str:
        return VECTOR if is_vector(node) else super()._type_of(node)

    def text(self, node: Expr) -> str:
        return self.texts([node])[0]

    def name_all(self, roots: Sequence[Expr]) -> None:
        self._define(roots, are_named=True)

    def name_shared(self, roots: Sequence[Expr]) -> None:
        """Names the parts that several of these have."""
        uses = Tally(node for root in roots for node in nodes([root], self._known))
        self.name_all([x for x, n in uses.items() if n > 1 and not isinstance(x, LinearExpr)])

    def element(self, memory: Memory, address: Expr | int) -> str:
        index = address if isinstance(address, int) else self.text(address)
        return f"{self._name_of(memory)}[{index}]"

    def fresh(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def register(self, type: str, text: str, stem: str) -> str:
        """Declares a constant, unless `text` already names one."""
        if text.isidentifier():
            return text
        self.line(f"const {type} {(name := self.fresh(stem))} = {text};")
        return name

    def variable(self, like: Variable, text: str) -> str:
        """Declares a variable, which expressions may then use as `like`."""
        self.line(f"{self._type_of(like)} {(name := self.fresh('sum'))} = {text};")
        self._known[like] = name
        return name

    def pointer(
        self, memory: Memory, address: Expr, dtype: DType | None = None, is_const: bool = True
    ) -> Memory:
        """Declares a pointer to an element, and gives the memory from there on."""
        dtype, name = dtype or memory.dtype, self.fresh("p")
        type = f"{'const ' * is_const}{c_type(dtype)} *"
        start = self._name_of(memory)
        start = start if dtype == memory.dtype else f"({type}){start}"
        offset = "" if address.low == address.high == 0 else f" + ({self.text(address)})"
        self.line(f"{type}{name} = {start}{offset};")
        self._pointers[alias := Memory(dtype, memory.size, memory.bounds)] = name
        return alias

    def name_of(self, memory: Memory) -> str:
        return self._name_of(memory)

    def through_pointers(self, roots: Sequence[Expr]) -> list[Expr]:
        """Reads what lies at fixed distances through one pointer, which saves registers."""
        runs: dict[tuple[Memory, Expr], dict[Load, int]] = {}
        for node in nodes_of(Load, *roots):
            factors, offset = terms_of(node.address)
            outer = [part for part in factors.items() if not self._unbound(part[0])]
            is_plain = node.condition is None and not nodes_of(Load, node.address)
            if is_plain and outer and node.memory not in self._pointers:
                runs.setdefault((node.memory, linear(outer)), {})[node] = offset
        moved: dict[Expr, Expr] = {}
        for (memory, base), offsets in runs.items():
            if len(offsets) > 1:
                alias = self.pointer(memory, first := linear([(base, 1)], min(offsets.values())))
                self.line(f"KEEP({self._name_of(alias)});")
                for node in offsets:
                    moved[node] = load(alias, linear([(node.address, 1), (first, -1)]))
        return [rewrite(root, lambda node: moved.get(node, node)) for root in roots]

    @contextmanager
    def counting(self, extent: int) -> Generator[Expr]:
        """A loop, or only a block if it has one step. Gives its index."""
        if extent == 1:
            with self.block(""):
                yield literal(0)
        else:
            with self.loop(loop := counter(extent)):
                yield index_of(loop)

    def spans(self, extent: int, size: int, first: int = 0) -> Iterator[tuple[Expr, int]]:
        """A loop over whole tiles, and then the rest. Gives the start and the length of each."""
        whole, rest = divmod(extent, size)
        if whole:
            with self.counting(whole) as index:
                yield linear([(index, size)], first), size
        if rest:
            with self.block(""):
                yield literal(first + whole * size), rest

    def points(self, loops: Sequence[Counter], unrolled: int = 1) -> Iterator[Place]:
        """Visits each step of a nest. The inner loops are written out, up to `unrolled` steps."""
        if not loops:
            yield {}
            return
        *outer, last = loops
        if last.extent <= unrolled:
            for place in self.points(outer, unrolled // last.extent):
                yield from ({**place, last: literal(index)} for index in range(last.extent))
            return
        for place in self.points(outer):
            for start, count in self.spans(last.extent, max(unrolled, 1)):
                yield from ({**place, last: linear([(start, 1)], index)} for index in range(count))
