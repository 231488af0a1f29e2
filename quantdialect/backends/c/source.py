"""The C file: constants and a function for each layer, and the function that calls them."""

import textwrap
from collections.abc import Iterator, Sequence

from quantdialect.backends.c.arena import Arena
from quantdialect.backends.c.expressions import Expr, c_type, nodes, spell
from quantdialect.backends.c.helpers import helpers_for
from quantdialect.backends.c.interface import Interface, quoted
from quantdialect.backends.c.memory import Buffer, Constant, Memory
from quantdialect.backends.c.schedule import SHORT_SUM, scheduled
from quantdialect.backends.c.statements import LANE_LOOP, Statements
from quantdialect.backends.c.steps import Branch, Layer, Procedure, Repeat, Step, layers_of
from quantdialect.support.elements import DType

_WIDTH = 100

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

_FLOAT_PREAMBLE = """\
/* Every float operation must round as it is written. */
#ifdef __FAST_MATH__
#error "-ffast-math would change the results"
#elif defined(__FLT_EVAL_METHOD__) && (__FLT_EVAL_METHOD__ == 1 || __FLT_EVAL_METHOD__ == 2)
#error "excess precision would change the results; on x86, use -msse2 -mfpmath=sse"
#elif defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off")
#else
#pragma STDC FP_CONTRACT OFF
#endif

#include <math.h>
#include <string.h>"""


class Source:
    def __init__(self, procedure: Procedure, arena: Arena, interface: Interface, origin: str):
        self.constant_bytes = 0
        self._procedure = procedure
        self._arena = arena
        self._interface = interface
        self._parameters = dict(
            zip((*procedure.inputs, *procedure.outputs), interface.parameters, strict=True)
        )
        self._unused = dict.fromkeys([*interface.parameters, "arena"])
        self._tables: dict[tuple[DType, bytes], str] = {}
        self._calls: dict[Layer, str] = {}
        self._nodes: list[Expr] = []
        self._sections: list[str] = []
        for number, layer in enumerate(layers_of(procedure.steps), 1):
            self._add_layer(layer, f"layer{number}")
        has_floats = any(node.dtype.kind == "f" for node in self._nodes)
        sections = [
            f"{origin}\n{_PREAMBLE}",
            *([_FLOAT_PREAMBLE] if has_floats else []),
            interface.declaration,
            *helpers_for({node.template for node in self._nodes}),
            *self._sections,
            self._entry_point(),
        ]
        self.text = "\n\n".join(sections) + "\n"

    def _add_layer(self, original: Layer, function: str) -> None:
        layer, lane = scheduled(original)
        self._nodes += nodes([layer.address, layer.value])
        buffers: dict[Buffer, str] = {layer.target: "y"}
        first_table = len(self._tables)

        def name_of(memory: Memory) -> str:
            if isinstance(memory, Buffer):
                return buffers.setdefault(memory, f"x{len(buffers) - 1}")
            assert isinstance(memory, Constant)
            return self._table(memory, f"{function}_c{len(self._tables) - first_table}")

        comment = "\n".join(f"/* {quoted(name)} */" for name in layer.names)
        statements = Statements(layer, lane, name_of).lines
        pointers = {
            buffer: f"{'' if buffer is layer.target else 'const '}{c_type(buffer.dtype)} *"
            for buffer in [*list(buffers)[1:], layer.target]
        }
        declared = ", ".join(f"{type}RESTRICT {buffers[each]}" for each, type in pointers.items())
        head = f"NOINLINE\nstatic void {function}({declared}) {{"
        self._sections.append("\n".join([comment, head, *statements, "}"]))
        arguments = ", ".join(self._pointer(buffer, type) for buffer, type in pointers.items())
        self._calls[original] = f"{function}({arguments});"

    def _table(self, constant: Constant, name: str) -> str:
        """The name of an equal array, which is `name` if there is none yet."""
        key = constant.dtype, constant.values.tobytes()
        if key not in self._tables:
            self._tables[key] = name
            self.constant_bytes += constant.bytes
            head = f"static const {c_type(constant.dtype)} {name}[{constant.size}] = {{"
            self._sections.append("\n".join([head, *_rows(constant), "};"]))
        return self._tables[key]

    def _pointer(self, buffer: Buffer, type: str) -> str:
        name = self._parameters.get(buffer, "arena")
        self._unused.pop(name, None)
        if name == "arena":
            return f"({type})(base + {self._arena.offsets[buffer]})"
        is_same = self._interface.parameters[name].dtype == buffer.dtype
        return name if is_same else f"({type}){name}"

    def _entry_point(self) -> str:
        statements = list(self._statements(self._procedure.steps))
        lines = [f"(void){name};" for name in self._unused]
        if "arena" not in self._unused:
            mask = self._arena.alignment - 1
            to_aligned = f" + ((0 - (uintptr_t)arena) & {mask})" if mask else ""
            lines.insert(0, f"unsigned char *const base = (unsigned char *)arena{to_aligned};")
        body = textwrap.indent("\n".join([*lines, *statements]), "  ")
        return f"{self._interface.signature} {{\n{body}\n}}"

    def _statements(self, steps: Sequence[Step]) -> Iterator[str]:
        def block(inner: Sequence[Step]) -> Iterator[str]:
            return (f"  {line}" for line in self._statements(inner))

        for step in steps:
            if isinstance(step, Layer):
                yield self._calls[step]
                continue
            condition = "*" + self._pointer(step.condition, "const int8_t *")
            match step:
                case Branch():
                    yield from (f"if ({condition}) {{", *block(step.if_true))
                    yield from ("} else {", *block(step.if_false), "}")
                case Repeat():
                    yield from ("for (;;) {", *block(step.before), f"  if (!{condition}) break;")
                    yield from (*block(step.after), "}")


def _rows(constant: Constant) -> Iterator[str]:
    numbers, dtype = constant.values.tolist(), constant.dtype
    # Small integers are most of a model, and need no suffix.
    words = list(map(str, numbers)) if dtype.itemsize < 4 else [spell(n, dtype) for n in numbers]
    length = _WIDTH // (max(map(len, words)) + 2)
    for start in range(0, len(words), length):
        yield f"  {', '.join(words[start : start + length])},"
