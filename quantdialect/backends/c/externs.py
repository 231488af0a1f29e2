"""The prototypes of the functions that a module only declares, which its user links."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from xdsl.dialects import func
from xdsl.ir import Attribute

from quantdialect.backends.c.expressions import c_type
from quantdialect.backends.c.interface import Port, numbered, port_lines, quoted
from quantdialect.builder.shapes import element_of, is_static, is_unranked, shape_of
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.uniform import UniformType
from quantdialect.frontends.marks import input_signs, marked_name, result_signs
from quantdialect.support.diagnostics import op_error


@dataclass(frozen=True)
class Extern:
    name: str
    """Its name in C."""
    declaration: func.FuncOp
    """As it was before lowering."""

    @cached_property
    def inputs(self) -> list[Port]:
        function = self.declaration
        names = [*map(marked_name, function.arg_attrs or ())]
        return _ports(function.function_type.inputs.data, input_signs(function), names)

    @cached_property
    def outputs(self) -> list[Port]:
        function = self.declaration
        names = [*map(marked_name, function.res_attrs or ())]
        return _ports(function.function_type.outputs.data, result_signs(function), names)

    @cached_property
    def parameters(self) -> dict[str, str]:
        """The C type of each. An array with a dynamic size is followed by its shape."""
        parameters: dict[str, str] = {}
        for name, port, type in self._arrays():
            qualifier = "const " if name.startswith("input") else ""
            parameters[name] = f"{qualifier}{c_type(port.dtype)} *"
            if not is_static(type):
                parameters[f"{name}_shape"] = "const int32_t *"
        return parameters

    @property
    def prototype(self) -> str:
        declared = ", ".join(type + name for name, type in self.parameters.items()) or "void"
        head = '#ifdef __cplusplus\nextern "C"\n#else\nextern\n#endif'
        return f"{head}\nint {self.name}({declared});"

    def header_lines(self) -> Iterator[str]:
        symbol = quoted(self.declaration.sym_name.data)
        yield f"/* The model calls {symbol}. Define it to fill its outputs, and to give 0. */"
        for name, port, type in self._arrays():
            yield from port_lines(self.name.upper(), name, port, shape_of(type))
        yield from (self.prototype, "")

    def _arrays(self) -> Iterator[tuple[str, Port, Attribute]]:
        signature = self.declaration.function_type
        ports = numbered(self.inputs, self.outputs)
        return zip(ports, ports.values(), (*signature.inputs, *signature.outputs), strict=True)


def externs_of(prefix: str, declarations: Mapping[str, func.FuncOp]) -> dict[str, Extern]:
    """
    Names each declared function `PREFIX_call_NAME`. Its own name might be a keyword, or link with
    a function of the C library that takes other arguments.
    """
    externs: dict[str, Extern] = {}
    # The macros are in capitals, so names must differ in more than case.
    taken: set[str] = set()
    for symbol, function in declarations.items():
        if any(map(is_unranked, (*function.function_type.inputs, *function.function_type.outputs))):
            raise op_error(function, "cannot be called from C: it has a tensor of unknown rank")
        name = stem = "_".join([prefix, "call", *re.findall("[A-Za-z0-9]+", symbol)])
        number = 1
        while name.upper() in taken:
            name = f"{stem}_{(number := number + 1)}"
        taken.add(name.upper())
        externs[symbol] = Extern(name, function)
    return externs


def _ports(
    types: Sequence[Attribute], signs: Sequence[bool | None], names: Sequence[str | None]
) -> list[Port]:
    ports: list[Port] = []
    for number, type in enumerate(types):
        quantized = element if isinstance(element := element_of(type), UniformType) else None
        name = names[number] if names else None
        ports.append(Port(name, element_of(storage_of(type)), signs[number] is False, quantized))
    return ports
