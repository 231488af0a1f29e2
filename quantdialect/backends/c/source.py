"""The C file: constants and a function for each layer, and the function that calls them."""

import hashlib
import itertools
import textwrap
from collections.abc import Iterator, Mapping, Sequence

from quantdialect.backends.c.arena import Arena, plan_state
from quantdialect.backends.c.expressions import DataExpr, Expr, c_type, nodes
from quantdialect.backends.c.externs import Extern
from quantdialect.backends.c.firmware.costs import LayerCost, names_of, products_of
from quantdialect.backends.c.firmware.options import IN_CODE, between_hooks, option_definitions
from quantdialect.backends.c.float_guards import FLOAT_COMPLAINT, FLOAT_PREAMBLE, FLOAT_PROBE
from quantdialect.backends.c.helpers import helpers_for
from quantdialect.backends.c.initializers import array_definition
from quantdialect.backends.c.interface import ORIGIN, Interface, quoted
from quantdialect.backends.c.memory import Buffer, ConstantBuffer, Memory
from quantdialect.backends.c.schedule import SHORT_SUM, scheduled
from quantdialect.backends.c.statements import LANE_LOOP, statements_of
from quantdialect.backends.c.steps import (
    Branch,
    Call,
    Check,
    LoopNest,
    Procedure,
    Repeat,
    Step,
    layers_of,
    walk,
)
from quantdialect.backends.c.tiles.cores import Core
from quantdialect.backends.c.tiles.planning import TiledNest
from quantdialect.support.arrays import DType

_BASES = {"arena": "base", "state": "kept"}
"""For each block of the caller's memory, the name of its first aligned address."""
_FIRST_BYTE = "start"

_PREAMBLE = f"""\
#include <stdint.h>

typedef char int_must_have_32_bits[sizeof(int) >= 4 ? 1 : -1];

#ifdef __cplusplus
#define RESTRICT __restrict
#else
#define RESTRICT restrict
#endif

/* Inlined into one function, the layers' stack frames would add up. */
#ifdef __GNUC__
#define NOINLINE __attribute__((noinline))
#else
#define NOINLINE
#endif

/* Loops stay loops, so that no C library is needed for them. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("no-tree-loop-distribute-patterns")
#endif

/* Hints for vectorizing the loops over lanes. They change no result. */
#if (defined(__SSE2__) || defined(__ARM_NEON)) && defined(__GNUC__) && __GNUC__ >= 8
#pragma GCC optimize("no-loop-unroll-and-jam")
#define {LANE_LOOP} _Pragma("GCC unroll 1")
typedef int16_t {SHORT_SUM};
#else
#define {LANE_LOOP}
typedef int32_t {SHORT_SUM};
#endif"""


class SourceFile:
    def __init__(
        self,
        procedure: Procedure,
        arena: Arena,
        interface: Interface,
        externs: Mapping[str, Extern],
        core: Core,
    ):
        self.constant_bytes = 0
        self.checks: list[str] = []
        """What each status from 1 up means, as the text of a comment."""
        self.costs: list[LayerCost] = []
        """By the numbers that the hooks get."""
        self._procedure = procedure
        self.state = plan_state(procedure)
        self._areas = {"arena": arena, "state": self.state}
        self._interface = interface
        ports = zip((*procedure.inputs, *procedure.outputs), interface.parameters, strict=True)
        self._parameters = {} if interface.io_in_arena else dict(ports)
        self._used: set[str] = set()
        self._tables: dict[tuple[DType, bytes], str] = {}
        self._calls: dict[LoopNest | Call, str] = {}
        self._numbers: dict[Step, int] = {}
        self._nodes: list[Expr] = []
        self._templates: set[str] = set()
        """Of the layers without tiles. A tile may spell its nodes in other ways."""
        self._tile_lines: list[str] = []
        self._sections: list[str | tuple[str, ConstantBuffer]] = []
        reset = [self._reset()] if interface.has_state else []
        self._add_steps(externs)
        has_floats = any(node.dtype.kind == "f" for node in self._nodes)
        rounds = any(map(_computes_with_floats, self._nodes))
        texts = {*self._templates, *self._tile_lines}
        self._sections = [
            f"{ORIGIN}\n{_PREAMBLE}",
            option_definitions(interface.prefix),
            *([core.preamble] if self._tile_lines or not core.is_portable else []),
            *([FLOAT_PREAMBLE] if has_floats else []),
            *([interface.reset_declaration] if interface.has_state else []),
            interface.declaration,
            *(extern.prototype for extern in externs.values()),
            *helpers_for(texts, core.helpers, f"{IN_CODE} static inline"),
            *self._sections,
            *([FLOAT_PROBE] if rounds else []),
            *reset,
            self._entry_point(rounds),
        ]

    def text(self) -> Iterator[str]:
        """The file, piece by piece."""
        for number, section in enumerate(self._sections):
            yield "\n\n" if number else ""
            yield from [section] if isinstance(section, str) else array_definition(*section)
        yield "\n"

    def _add_steps(self, externs: Mapping[str, Extern]) -> None:
        beside = sum(buffer.bytes for buffer in (*self._parameters, *self._procedure.state))
        for step in walk(self._procedure.steps):
            if not isinstance(step, LoopNest | Call):
                continue
            number, earlier = self._numbers.setdefault(step, len(self.costs)), self.constant_bytes
            if isinstance(step, Call):
                self._add_call(step, externs[step.symbol], f"call{number}")
            else:
                self._add_layer(step, f"layer{number}")
            sizes = self.constant_bytes - earlier, beside + self._areas["arena"].in_use[step]
            self.costs.append(LayerCost(names_of(step), products_of(step), *sizes))

    def _add_layer(self, original: LoopNest, function: str) -> None:
        layer, lane = (original, None) if isinstance(original, TiledNest) else scheduled(original)
        self._nodes += (parts := nodes([layer.address, layer.value]))
        buffers: dict[Buffer, str] = {layer.target: "y"}
        buffers.update((buffer, f"scratch{number}") for number, buffer in enumerate(layer.scratch))
        written = [*buffers]
        first_table = len(self._tables)

        def name_of(memory: Memory) -> str:
            if isinstance(memory, Buffer):
                return buffers.setdefault(memory, f"x{len(buffers) - len(written)}")
            assert isinstance(memory, ConstantBuffer)
            return self._table(memory, f"{function}_c{len(self._tables) - first_table}")

        comment = "\n".join(f"/* {quoted(name)} */" for name in layer.names)
        if isinstance(layer, TiledNest):
            self._tile_lines += (statements := layer.statements(name_of))
        else:
            self._templates.update(part.template for part in parts)
            statements = statements_of(layer, lane, name_of)
        pointers = {
            buffer: f"{'' if buffer in written else 'const '}{c_type(buffer.dtype)} *"
            for buffer in [*list(buffers)[len(written) :], *written]
        }
        shared = [x for x in original.sources if x is not layer.target]
        shared = [x for x in shared if self._areas["arena"].may_overlap(layer.target, x)]
        shared += [layer.target] * bool(shared)
        declared = ", ".join(
            f"{type}{'' if each in shared else 'RESTRICT '}{buffers[each]}"
            for each, type in pointers.items()
        )
        head = f"{IN_CODE} NOINLINE\nstatic void {function}({declared}) {{"
        self._sections.append("\n".join([comment, head, *statements, "}"]))
        arguments = ", ".join(self._pointer(buffer, type) for buffer, type in pointers.items())
        self._calls[original] = f"{function}({arguments});"

    def _add_call(self, call: Call, extern: Extern, stem: str) -> None:
        def pointer(number: int, memory: Memory, type: str) -> str:
            if not memory.size:
                return "0"
            if isinstance(memory, ConstantBuffer):
                return self._table(memory, f"{stem}_c{number}")
            assert isinstance(memory, Buffer)
            return self._pointer(memory, type, is_cast=True)

        pointers = map(pointer, itertools.count(), call.arguments, extern.parameters.values())
        self._calls[call] = f"{extern.name}({', '.join(pointers)})"

    def _table(self, constant: ConstantBuffer, name: str) -> str:
        """The name of an equal array, which is `name` if there is none yet."""
        key = constant.dtype, hashlib.sha256(constant.values.data).digest()
        if key not in self._tables:
            self._tables[key] = name
            self.constant_bytes += constant.bytes
            self._sections.append((name, constant))
        return self._tables[key]

    def _pointer(self, buffer: Buffer, type: str, is_cast: bool = False) -> str:
        name = self._parameters.get(buffer, "state" if buffer in self.state.offsets else "arena")
        self._used.add(name)
        if name in _BASES:
            area = self._areas[name]
            self._used.add(base := _BASES[name] if area.is_shifted(buffer) else _FIRST_BYTE)
            return f"({type})({base} + {area.offsets[buffer]})"
        is_same = self._interface.parameters[name].dtype == buffer.dtype
        return name if is_same and not is_cast else f"({type}){name}"

    def _reset(self) -> str:
        for number, layer in enumerate(layers_of(steps := self._procedure.reset), 1):
            self._add_layer(layer, f"initial{number}")
        text = self._function(
            self._interface.reset_signature, ["state"], [*self._statements(steps)]
        )
        self._used.clear()
        return text

    def _entry_point(self, rounds: bool) -> str:
        statements = [*self._statements(self._procedure.steps), "return 0;"]
        if rounds:
            statements.insert(0, self._failing_unless("floats_are_exact()", FLOAT_COMPLAINT))
        if (given := self._areas["arena"].given_alignment) > 1:
            is_aligned = f"((uintptr_t)arena % {given} == 0)"
            complaint = f"the arena's address is no multiple of {given}"
            statements.insert(0, self._failing_unless(is_aligned, complaint))
        names = [*self._parameters.values(), *["state"] * self._interface.has_state, "arena"]
        return self._function(self._interface.signature, names, statements)

    def _function(self, signature: str, names: Sequence[str], statements: Sequence[str]) -> str:
        """A public function with these parameters, of which `_used` has those that it needs."""
        lines = [self._base(name) for name in names if _BASES.get(name) in self._used]
        if _FIRST_BYTE in self._used:
            lines.append(f"unsigned char *const {_FIRST_BYTE} = (unsigned char *)arena;")
        lines += [f"(void){name};" for name in names if name not in self._used]
        body = textwrap.indent("\n".join([*lines, *statements]), "  ")
        return f"{IN_CODE}\n{signature} {{\n{body}\n}}"

    def _base(self, area: str) -> str:
        mask = self._areas[area].alignment - 1
        to_aligned = f" + ((0 - (uintptr_t){area}) & {mask})" if mask else ""
        return f"unsigned char *const {_BASES[area]} = (unsigned char *){area}{to_aligned};"

    def _failing_unless(self, condition: str, meaning: str) -> str:
        self.checks.append(meaning)
        return f"if (!{condition}) return {len(self.checks)};"

    def _statements(self, steps: Sequence[Step]) -> Iterator[str]:
        def block(inner: Sequence[Step]) -> Iterator[str]:
            return (f"  {line}" for line in self._statements(inner))

        for step in steps:
            if isinstance(step, LoopNest):
                call, number = self._calls[step], self._numbers.get(step)
                yield from [call] if number is None else between_hooks(call, number)
                continue
            if isinstance(step, Call):
                meaning = f"{quoted(step.symbol)} did not give 0, in {quoted(step.layer)}"
                given = f"status{self._numbers[step]}"
                call = f"const int {given} = {self._calls[step]};"
                yield from between_hooks(call, self._numbers[step])
                yield self._failing_unless(f"({given} == 0)", meaning)
                continue
            condition = "*" + self._pointer(step.condition, "const int8_t *")
            match step:
                case Check():
                    meaning = f"{quoted(step.complaint)}, in {quoted(step.layer)}"
                    yield self._failing_unless(condition, meaning)
                case Branch():
                    yield from (f"if ({condition}) {{", *block(step.if_true))
                    yield from ("} else {", *block(step.if_false), "}")
                case Repeat():
                    yield from ("for (;;) {", *block(step.before), f"  if (!{condition}) break;")
                    yield from (*block(step.after), "}")


def _computes_with_floats(node: Expr) -> bool:
    return isinstance(node, DataExpr) and any(x.dtype.kind == "f" for x in (node, *node.operands))
