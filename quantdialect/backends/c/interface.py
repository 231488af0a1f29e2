"""The header: what a caller of the compiled function needs to know."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Attribute

from quantdialect.backends.c.expressions import INT32, c_type, spell
from quantdialect.backends.c.firmware.names import words_for
from quantdialect.backends.c.floats import FLOAT, is_native
from quantdialect.backends.c.integers import container
from quantdialect.backends.c.scalars import held_as
from quantdialect.builder.shapes import DYNAMIC, Shape
from quantdialect.dialect.uniform import UniformType
from quantdialect.support.arrays import DType
from quantdialect.support.elements import bit_width, dtype_of

ORIGIN = "/* Written by quant-compile. */"
"""The first line of both files."""

_MAX_NAME = 160


@dataclass(frozen=True)
class Port:
    """An input or an output, as the model had it before lowering."""

    name: str | None
    element: Attribute
    is_unsigned: bool
    quantized: UniformType | None
    aliases: Sequence[str] = ()
    """Its names in a TFLite signature."""

    @property
    def dtype(self) -> DType:
        """A narrow float travels as its bits, and an i1 as 0 or 1."""
        dtype = held_as(self.element)[0]
        is_signed = dtype_of(self.element).kind == "i" and not self.is_unsigned
        return dtype if is_signed or is_native(dtype) else container(dtype.itemsize * 8, "u")


@dataclass(frozen=True)
class Interface:
    prefix: str
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    has_state: bool = False
    io_in_arena: bool = False

    @cached_property
    def parameters(self) -> dict[str, Port]:
        return numbered(self.inputs, self.outputs)

    @cached_property
    def names(self) -> dict[str, list[str]]:
        """What else each parameter goes by, such as `input_image`."""
        names = [
            [f"{kind}_{word}" for word in words]
            for kind, ports in (("input", self.inputs), ("output", self.outputs))
            for words in words_for([[port.name or "", *port.aliases] for port in ports])
        ]
        return dict(zip(self.parameters, names, strict=True))

    @property
    def signature(self) -> str:
        arguments = [
            f"{'const ' if name.startswith('input') else ''}{c_type(port.dtype)} *{name}"
            for name, port in self.parameters.items()
            if not self.io_in_arena
        ]
        arguments += ["void *state"] * self.has_state
        return f"int {self.prefix}_run({', '.join([*arguments, 'void *arena'])})"

    @property
    def reset_signature(self) -> str:
        return f"void {self.prefix}_reset(void *state)"

    @property
    def declaration(self) -> str:
        return declared(self.signature)

    @property
    def reset_declaration(self) -> str:
        return declared(self.reset_signature)

    def header(
        self,
        shapes: Sequence[Shape],
        offsets: Sequence[int],
        arena_bytes: int,
        state_bytes: int,
        checks: Sequence[str],
        rest: Iterable[str],
    ) -> str:
        """
        `offsets` has the place of each input and output, if they are in the arena. `rest` has the
        lines that follow the declaration.
        """
        macro = self.prefix.upper()
        lines = [ORIGIN, f"#ifndef {macro}_RUN_H", f"#define {macro}_RUN_H", ""]
        lines += ["#include <stdint.h>", ""]
        for number, name in enumerate(self.parameters):
            offset = offsets[number] if self.io_in_arena else None
            lines += (*self._parameter_lines(name, shapes[number], offset), "")
        overlap = "" if self.io_in_arena else ", and no output may overlap another argument"
        lines += [
            *self._arena_lines(),
            f"#define {macro}_ARENA_BYTES {arena_bytes}",
            "",
            *(self._state_lines(state_bytes) if self.has_state else ()),
            f"/* Arrays are in row-major order{overlap}. */",
            *_status_comment(checks),
            self.declaration,
            "",
            *rest,
            "#endif",
        ]
        return "\n".join(lines) + "\n"

    def _parameter_lines(self, name: str, shape: Shape, offset: int | None) -> Iterator[str]:
        port, macro = self.parameters[name], f"{self.prefix}_{name}".upper()
        facts = {**dict(_facts(port, shape)), "TYPE": c_type(port.dtype)}
        facts |= {} if offset is None else {"OFFSET": offset}
        yield f"/* {_described(name, port, shape)} */"
        yield from (f"#define {macro}_{key} {value}" for key, value in facts.items())
        for other in (f"{self.prefix}_{each}".upper() for each in self.names[name]):
            yield f"#define {other}_INDEX {name.removeprefix('input').removeprefix('output') or 0}"
            yield from (f"#define {other}_{key} {macro}_{key}" for key in facts)

    def _arena_lines(self) -> Iterator[str]:
        if not self.io_in_arena:
            yield "/* Scratch memory, at any alignment. It holds nothing between calls. */"
            return
        yield "/* The arena has each input and output at its OFFSET, in bytes from its start. Its"
        yield " * address is a multiple of ALIGNMENT. A call overwrites the inputs, so write them"
        yield " * all before each. They may lie over the outputs, so read those first. */"
        widest = max((port.dtype.itemsize for port in self.parameters.values()), default=1)
        yield f"#define {self.prefix.upper()}_ARENA_ALIGNMENT {widest}"

    def _state_lines(self, state_bytes: int) -> Iterator[str]:
        yield "/* What the model remembers between calls, at any alignment: one for each stream."
        yield " * A call that fails leaves it as it was. */"
        yield from (f"#define {self.prefix.upper()}_STATE_BYTES {state_bytes}", "")
        yield "/* Starts a stream. Call it before the first run. */"
        yield from (self.reset_declaration, "")


def declared(signature: str) -> str:
    return f'#ifdef __cplusplus\nextern "C"\n#endif\n{signature};'


def numbered(inputs: Sequence[Port], outputs: Sequence[Port]) -> dict[str, Port]:
    """Names a function's parameters `input`, or `input0` and so on, and likewise `output`."""
    return {
        kind + (str(number) if len(ports) > 1 else ""): port
        for kind, ports in (("input", inputs), ("output", outputs))
        for number, port in enumerate(ports)
    }


def port_lines(macro: str, name: str, port: Port, shape: Shape) -> Iterator[str]:
    """A comment and the macros that describe one parameter."""
    yield f"/* {_described(name, port, shape)} */"
    yield from (f"#define {macro}_{name.upper()}_{k} {v}" for k, v in _facts(port, shape))


def identifier(stem: str) -> str:
    """A file's name as the start of C names."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", stem).strip("_")
    return name if name[:1].isalpha() else f"net_{name}".rstrip("_")


def quoted(text: str) -> str:
    """Spells text as an ASCII JSON string, which neither ends a comment nor starts a trigraph."""
    if len(text) > _MAX_NAME:
        text = f"{text[: _MAX_NAME // 2]} ... {text[-_MAX_NAME // 2 :]}"
    return json.dumps(text).replace("*", "\\u002a").replace("??", "?\\u003f")


def _status_comment(checks: Sequence[str]) -> Iterator[str]:
    if not checks:
        yield "/* Gives 0: this model has no check that can fail. */"
        return
    yield "/* Gives 0, or the number of the check that failed. The outputs then mean nothing."
    yield from (f" *   {number}: {check}" for number, check in enumerate(checks, 1))
    yield " */"


def _described(name: str, port: Port, shape: Shape) -> str:
    element = port.element
    spelled = f"u{bit_width(element)}" if port.is_unsigned else str(element)
    text = name + (f" {quoted(port.name)}" if port.name else "")
    sizes = ["?" if size == DYNAMIC else str(size) for size in shape]
    text += f": {'x'.join([*sizes, spelled])}"
    if isinstance(element, AnyFloat) and not is_native(dtype_of(element)):
        text += ", as bits"
    if port.quantized is not None:
        text += ". A code q stands for (q - ZERO_POINT) * SCALE"
        for axis, (_, size) in port.quantized.blocks().items():
            text += f", by {'index' if size == 1 else f'block of {size}'} along axis {axis}"
    return text + "."


def _facts(port: Port, shape: Shape) -> Iterator[tuple[str, object]]:
    yield "RANK", len(shape)
    if DYNAMIC not in shape:
        if shape:
            yield "SHAPE", f"{{{', '.join(map(str, shape))}}}"
        yield "SIZE", math.prod(shape)
    if (quantized := port.quantized) is None:
        return
    scales = quantized.scale_array
    with np.errstate(all="ignore"):
        is_float = bool(np.allclose(scales.astype(FLOAT), scales, rtol=1e-7, atol=0))
    for key, numbers, dtype in (
        ("SCALE", scales, FLOAT if is_float else scales.dtype),
        ("ZERO_POINT", quantized.zero_point_array, INT32),
    ):
        listed = ", ".join(spell(number, dtype) for number in numbers.ravel().tolist())
        yield key, f"{{{listed}}}" if numbers.ndim else f"({listed})" if "-" in listed else listed
