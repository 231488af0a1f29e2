"""A function that runs the model on stored inputs, and compares with stored outputs."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from quantdialect.backends.c import floats
from quantdialect.backends.c.boundary import as_constant
from quantdialect.backends.c.expressions import (
    TRUTH,
    Expr,
    Reduction,
    c_type,
    formula,
    literal,
    nodes,
)
from quantdialect.backends.c.firmware.options import IN_CODE
from quantdialect.backends.c.firmware.scalar_functions import ScalarFunctions, parameter
from quantdialect.backends.c.initializers import array_definition
from quantdialect.backends.c.interface import Interface, Port, declared
from quantdialect.backends.c.steps import Procedure, layers_of
from quantdialect.support.arrays import Array
from quantdialect.support.elements import dtype_of

_TOLERANCE = 0.01
"""Where the C need not give the engine's bits: the share of an output's largest magnitude."""


@dataclass(frozen=True)
class SelfTest:
    interface: Interface
    calls: Sequence[Sequence[Array]]
    """The inputs and then the outputs of each call, as an engine holds them."""
    is_exact: bool

    @property
    def _signature(self) -> str:
        own = self.interface.parameters.items() if not self.interface.io_in_arena else ()
        outputs = [f"{c_type(port.dtype)} *{name}" for name, port in own if name.startswith("out")]
        areas = [f"void *{name}" for name in self._areas]
        return f"int {self.interface.prefix}_self_test({', '.join([*outputs, *areas])})"

    @property
    def _areas(self) -> list[str]:
        return [*["state"] * self.interface.has_state, "arena"]

    def header_lines(self) -> Iterator[str]:
        yield "/* Runs the model on stored inputs. Gives 0 if its outputs are those of the NumPy"
        yield " * engine, -1 - N if output N is not, or else the status of the run that failed."
        if not self.is_exact:
            yield " * Floats are summed or go through the C library, so an output may be off by"
            yield f" * {_TOLERANCE:.0%} of its largest magnitude, and one of codes by at least 1."
        if self.interface.has_state:
            yield " * It resets the state, before and after."
        yield from (" */", declared(self._signature), "")

    def text(self, offsets: Sequence[int]) -> Iterator[str]:
        """Its part of the C file. `offsets` has the places of the arrays, if in the arena."""
        prefix, ports = self.interface.prefix, self.interface.parameters
        comparisons = ScalarFunctions("self_test", f"{IN_CODE} static inline")
        pointers, before, after = list[str](), list[str](), list[str]()
        if any(_is_float(port) for port in self.interface.outputs):
            yield "\n#include <math.h>\n#include <string.h>\n"
        for number, (name, port) in enumerate(ports.items()):
            values = np.stack([call[number] for call in self.calls])
            size, is_input = values[0].size, name.startswith("input")
            if not size:
                pointers.append("0" if is_input else name)
                continue
            yield from ("\n", *array_definition(f"stored_{name}", as_constant(values, port)), "\n")
            stored, each = f"stored_{name}[call * {size} + i]", _each(size)
            here = name
            if offsets:
                here = f"(({c_type(port.dtype)} *)((unsigned char *)arena + {offsets[number]}))"
                before += [f"{each} {here}[i] = {stored};"] * is_input
            pointers.append(f"stored_{name} + call * {size}" if is_input else name)
            if not is_input:
                pair = [parameter(each, port.dtype) for each in ("actual", "expected")]
                comparisons.add(f"{name}_is_right", pair, self._is_right(port, values, *pair))
                wrong = len(self.interface.inputs) - number - 1
                after += [each, f"  if (!{name}_is_right({here}[i], {stored})) status = {wrong};"]
        arguments = ", ".join([*(() if offsets else pointers), *self._areas])
        run = [f"status = {prefix}_run({arguments});", "if (status) break;"]
        reset = [f"{prefix}_reset(state);"] * self.interface.has_state
        loop = f"for (int32_t call = 0; call < {len(self.calls)} && !status; call++) {{"
        body = ["int status = 0;", *reset, loop, *(f"  {line}" for line in (*before, *run, *after))]
        body += ["}", *reset, "return status;"]
        yield from (f"\n{definition}\n" for definition in comparisons.definitions())
        yield f"\n{declared(self._signature)}\n\n{IN_CODE}\n{self._signature} {{\n"
        yield textwrap.indent("\n".join(body), "  ") + "\n}\n"

    def _is_right(self, port: Port, values: Array, *pair: Expr) -> Expr:
        if _is_float(port):
            sizes = np.abs(values.astype(np.float64))
            largest = float(sizes[np.isfinite(sizes)].max(initial=0))
            actual, expected = (floats.decoded(x, dtype_of(port.element)) for x in pair)
            limit = literal(largest * _TOLERANCE, actual.dtype)
            template = "{0} == {1} || ({0} != {0} && {1} != {1})"
            template += "" if self.is_exact else " || ({0} - {1} <= {2} && {1} - {0} <= {2})"
            return formula(template, [actual, expected, limit], TRUTH)
        if self.is_exact or port.quantized is None:
            return formula("{0} == {1}", pair, TRUTH)
        codes = as_constant(values, port).values.astype(np.int64)
        steps = np.abs(codes - int(np.median(port.quantized.zero_point_array))).max()
        limit = literal(max(int(steps * _TOLERANCE), 1))
        return formula(
            "(int64_t){0} - {1} <= {2} && (int64_t){1} - {0} <= {2}", [*pair, limit], TRUTH
        )


def gives_the_engines_bits(procedure: Procedure) -> bool:
    """Whether it has no sum of floats, whose order is free, and no function of the C library's."""

    def may_differ(node: Expr) -> bool:
        if not isinstance(node, Reduction):
            return floats.is_approximated(node)
        steps = (part for part in nodes(node.steps) if not part.free.isdisjoint(node.running))
        return any(map(floats.rounds, steps))

    return not any(map(may_differ, nodes(layer.value for layer in layers_of(procedure.steps))))


def _is_float(port: Port) -> bool:
    return dtype_of(port.element).kind not in "iub"


def _each(size: int) -> str:
    return f"for (int32_t i = 0; i < {size}; i++)"
