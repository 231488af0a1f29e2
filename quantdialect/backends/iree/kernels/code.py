"""
The text of one kernel, written as calls.

It is text because xDSL has neither IREE's dialects nor `arith` on vectors, and because a model's
kernels have tens of thousands of ops that nothing here reads again.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from quantdialect.backends.iree.kernels.extents import Count, Extent, greatest, least
from quantdialect.backends.iree.kernels.memory import KernelBuffer
from quantdialect.backends.iree.kernels.operations import Index, Operations, Value, type_of

_CALLER = "<caller>"
"""Stands for an executable's name in those of its functions, which IREE links into one library."""
_START = "%start = arith.constant 0 : index"

LoopTurn = Callable[[Index, list[Value]], list[Value]]
"""One turn of a loop: from its index and the running values to the next ones."""


class Code(Operations):
    def __init__(self, outputs: Sequence[KernelBuffer], prefix: str = "v"):
        super().__init__(prefix)
        self.inputs: list[KernelBuffer] = []
        self.outputs = outputs
        self._memories: dict[KernelBuffer, str] = {}
        self._scratch: list[KernelBuffer] = []
        self._workgroups: dict[int, Count] = {}
        self._functions: dict[str, str] = {}

    @property
    def unknowns(self) -> list[int]:
        """The numbers of the dynamic sizes that it takes, after its inputs and as its workload."""
        sizes = Code([])
        for count in (*self._workgroups.values(), *(b.size for b in (*self.inputs, *self.outputs))):
            sizes.value_of(count)
        return sorted({*self._unknowns, *sizes._unknowns})

    def executable(self, name: str) -> str:
        """The rest of a `stream.executable` op, whose one entry point has the same name."""
        bound, sizes = [*self.inputs, *self.outputs], [f"%size{n}: index" for n in self.unknowns]
        bindings = [f"%binding{n}: !stream.binding" for n in range(len(bound))]
        arguments = ", ".join(
            [*bindings[: len(self.inputs)], *sizes, *bindings[len(self.inputs) :]]
        )
        workload, header = Code([], "count"), Code([], "length")
        counts = ", ".join(workload.value_of(self._workgroups.get(n, 1)).name for n in range(3))
        spans = [
            f"{self._memory(buffer)} = stream.binding.subspan %binding{number}[%start]"
            f" : !stream.binding -> {_memref(buffer)}{header._length_of(buffer)}"
            for number, buffer in enumerate(bound)
        ]
        lines = [
            f"private @{name} {{",
            f"stream.executable.export public @{name} workgroups({', '.join(sizes)})",
            "-> (index, index, index) {",
            *workload._lines,
            f"stream.return {counts} : index, index, index }}",
            "builtin.module {",
            *(f"func.func private @{callee}{text}" for text, callee in self._functions.items()),
            f"func.func @{name}({arguments}) {{",
            *(f"%group{n} = stream.dispatch.workgroup.id[{n}] : index" for n in range(2)),
            _START,
            *header._lines,
            *spans,
            *self._body(),
            "} }",
        ]
        return "\n".join(lines).replace(_CALLER, name)

    def _body(self) -> list[str]:
        allocations = [
            f'{self._memory(buffer)} = "memref.alloca"() <{{alignment = 64,'
            f" operandSegmentSizes = array<i32: 0, 0>}}> : () -> {_memref(buffer)}"
            for buffer in self._scratch
        ]
        return [*allocations, *self._lines, "return }"]

    def call(self, kind: str, callee: "Code") -> None:
        """Runs the workgroups of a kernel without dynamic sizes, one after another."""
        buffers = [*callee.inputs, *callee.outputs]
        types = [*map(_memref, buffers), "index", "index"]
        names = [*map(callee._memory, buffers), "%group0", "%group1"]
        arguments = ", ".join(f"{name}: {type}" for name, type in zip(names, types, strict=True))
        text = "\n".join([f"({arguments}) attributes {{no_inline}} {{", _START, *callee._body()])
        name = self._functions.setdefault(text, f"{_CALLER}_{len(self._functions)}_{kind}")
        across, down = (callee._workgroups.get(axis, 1) for axis in range(2))
        with self.loop(down) as y, self.loop(across) as x:
            operands = [*map(self._memory, buffers), self.value_of(x).name, self.value_of(y).name]
            call = f"func.call @{name}({', '.join(operands)}) : ({', '.join(types)}) -> ()"
            self._lines.append(call)

    def place(self, buffer: KernelBuffer, within: KernelBuffer, offset: int) -> None:
        """Makes a buffer a part of one of bytes."""
        view = f"memref.view {self._address(within, Index(offset))}[]"
        self._memories[buffer] = name = f"%memory{len(self._memories)}"
        self._lines.append(f"{name} = {view} : {_memref(within)} to {_memref(buffer)}")

    def _length_of(self, buffer: KernelBuffer) -> str:
        is_fixed = isinstance(buffer.size, int)
        return "" if is_fixed else f"{{{self.value_of(buffer.size + buffer.slack).name}}}"

    def branches(self, condition: Value) -> Iterator[bool]:
        """Yields True in the code for when the condition holds, and then False in the rest."""
        with self._scope(f"scf.if {condition.name}"):
            yield True
        with self._scope("else"):
            yield False

    @contextmanager
    def unless_empty(self, count: Extent) -> Generator[None]:
        is_fixed = isinstance(count, int)
        with nullcontext() if is_fixed else self._scope(f"scf.if {self.is_less(0, count).name}"):
            yield

    def scratch(self, element: str, size: int) -> KernelBuffer:
        self._scratch.append(KernelBuffer(element, size))
        return self._scratch[-1]

    def _memory(self, buffer: KernelBuffer) -> str:
        if buffer not in self._memories:
            self._memories[buffer] = f"%memory{len(self._memories)}"
            if buffer not in self.outputs and buffer not in self._scratch:
                self.inputs.append(buffer)
        return self._memories[buffer]

    def _address(self, buffer: KernelBuffer, index: Index) -> str:
        return f"{self._memory(buffer)}[{self.value_of(index).name}]"

    def load(self, buffer: KernelBuffer, index: Index, lanes: int = 0) -> Value:
        text = f"{self._address(buffer, index)} : {_memref(buffer)}"
        vector = type_of(_stored(buffer), lanes)
        text = f"vector.load {text}, {vector}" if lanes else f"memref.load {text}"
        if buffer in self._scratch:
            # Scratch memory changes, so a comment makes the text of each read a new one.
            text += f" // {len(self._lines)}"
        return self._as_loaded(self.define(text, _stored(buffer), lanes), buffer)

    def _as_loaded(self, value: Value, buffer: KernelBuffer) -> Value:
        return self.apply("arith.trunci", value, element="i1") if buffer.element == "i1" else value

    def _as_stored(self, value: Value) -> Value:
        return self.extend(value, "i8", is_signed=False) if value.element == "i1" else value

    def load_first(self, buffer: KernelBuffer, index: Index, mask: Value) -> Value:
        """Reads the lanes that are set. The others repeat the first."""
        first = self.spread(self._as_stored(self.load(buffer, index)), mask.lanes)
        operands = f"{self._address(buffer, index)}, {mask.name}, {first.name}"
        types = f"{_memref(buffer)}, {mask.type}, {first.type} into {first.type}"
        value = self.define(f"vector.maskedload {operands} : {types}", first.element, mask.lanes)
        return self._as_loaded(value, buffer)

    def store_first(self, value: Value, buffer: KernelBuffer, index: Index, mask: Value) -> None:
        value = self._as_stored(value)
        operands = f"{self._address(buffer, index)}, {mask.name}, {value.name}"
        types = f"{_memref(buffer)}, {mask.type}, {value.type}"
        self._lines.append(f"vector.maskedstore {operands} : {types}")

    def gather(self, buffer: KernelBuffer, indices: Sequence[Index]) -> Value:
        names = ", ".join(self.load(buffer, index).name for index in indices)
        text = f"vector.from_elements {names} : {type_of(buffer.element, len(indices))}"
        return self.define(text, buffer.element, len(indices))

    def store(self, value: Value, buffer: KernelBuffer, index: Index) -> None:
        value = self._as_stored(value)
        text = f"{value.name}, {self._address(buffer, index)} : {_memref(buffer)}"
        self._lines.append(
            f"vector.store {text}, {value.type}" if value.lanes else f"memref.store {text}"
        )

    def prefetch(self, buffer: KernelBuffer, index: Index) -> None:
        address = self._address(buffer, index)
        self._lines.append(
            f"memref.prefetch {address}, read, locality<2>, data : {_memref(buffer)}"
        )

    @contextmanager
    def _scope(self, header: str) -> Generator[None]:
        self._lines.append(f"{header} {{")
        self._known = self._known.new_child()
        yield
        self._known = self._known.parents
        self._lines.append("}")

    def _counting(self, start: Index, stop: Index | Count) -> tuple[Index, str]:
        first, end, one = (self.value_of(index).name for index in (start, stop, 1))
        counter = self._fresh("index")
        return Index.of(counter), f"scf.for {counter.name} = {first} to {end} step {one}"

    @contextmanager
    def loop(self, count: Index | Count) -> Generator[Index]:
        if count == 1:
            yield Index()
            return
        counter, header = self._counting(Index(), count)
        with self._scope(header):
            yield counter

    @contextmanager
    def shared_loop(self, count: Count, workgroups: Count, axis: int = 0) -> Generator[Index]:
        """A loop that the workgroups along an axis share. The first such loop sets their number."""
        workgroups = self._workgroups.setdefault(axis, greatest(1, least(workgroups, count)))
        if workgroups == 1:
            with self.loop(count) as counter:
                yield counter
            return
        group = self._workgroup(axis)
        start, stop = (self.quotient(self.scaled(group + n, count), workgroups) for n in (0, 1))
        counter, header = self._counting(start, stop)
        with self._scope(header):
            yield counter

    def _workgroup(self, axis: int) -> Index:
        return Index.of(Value(f"%group{axis}", "index"))

    @contextmanager
    def first_workgroup(self) -> Generator[None]:
        ids = self.value_of(self._workgroup(0) + self._workgroup(1))
        is_first = self.define(f"arith.cmpi eq, {ids.name}, %start : index", "i1")
        with self._scope(f"scf.if {is_first.name}"):
            yield

    def fold(
        self,
        count: Index | Count,
        start: list[Value],
        step: LoopTurn,
        at_once: int = 1,
        skipped: Index | None = None,
    ) -> list[Value]:
        """
        A loop that keeps running values in registers. `at_once` divides a fixed `count`. With 1 at
        once, the first turns may be `skipped`.
        """

        def turns(first: Index, values: list[Value]) -> list[Value]:
            for turn in range(at_once):
                values = step(first + turn, values)
            return values

        if at_once == count:
            return turns(Index(), start)
        stop = count // at_once if isinstance(count, int) else count
        counter, header = self._counting(skipped or Index(), stop)
        running, results = ([self._fresh(v.element, v.lanes) for v in start] for _ in range(2))
        pairs = ", ".join(f"{a.name} = {b.name}" for a, b in zip(running, start, strict=True))
        types = ", ".join(value.type for value in start)
        names = ", ".join(value.name for value in results)
        with self._scope(f"{names} = {header} iter_args({pairs}) -> ({types})"):
            yielded = ", ".join(value.name for value in turns(counter * at_once, running))
            self._lines.append(f"scf.yield {yielded} : {types}")
        return results


def _memref(buffer: KernelBuffer) -> str:
    size = buffer.size + buffer.slack if isinstance(buffer.size, int) else "?"
    return f"memref<{size}x{_stored(buffer)}>"


def _stored(buffer: KernelBuffer) -> str:
    return "i8" if buffer.element == "i1" else buffer.element
