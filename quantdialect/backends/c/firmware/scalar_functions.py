"""Small C functions that give the value of one expression, and stand apart from the layers."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from quantdialect.backends.c.expressions import Expr, c_type, limits, nodes
from quantdialect.backends.c.helpers import helpers_for
from quantdialect.backends.c.initializers import array_definition
from quantdialect.backends.c.memory import ConstantBuffer, Memory
from quantdialect.backends.c.statements import Statements
from quantdialect.support.arrays import DType


def parameter(name: str, dtype: DType) -> Expr:
    return Expr(name, (), dtype, *limits(dtype))


class ScalarFunctions:
    """Their helpers get a prefix, so that they clash with no other's."""

    def __init__(self, prefix: str, qualifiers: str = "static inline"):
        self._prefix, self._qualifiers = prefix, qualifiers
        self._templates: set[str] = set()
        self._definitions: list[str] = []

    def add(self, name: str, parameters: Sequence[Expr], value: Expr) -> None:
        parts = nodes([value])
        tables: dict[Memory, str] = {}
        code = Statements(lambda memory: tables.setdefault(memory, f"table{len(tables)}"))
        code.line(f"return {code.texts([value])[0]};")
        declared = ", ".join(f"{c_type(each.dtype)} {each.template}" for each in parameters)
        lines = [f"{self._qualifiers} {c_type(value.dtype)} {name}({declared}) {{"]
        for table, own in tables.items():
            assert isinstance(table, ConstantBuffer)
            lines.append(textwrap.indent("".join(array_definition(own, table, "")), "  "))
        lines += [f"  (void){each.template};" for each in parameters if each not in parts]
        self._definitions.append("\n".join([*lines, *code.lines, "}"]))
        self._templates.update(node.template for node in parts)

    def definitions(self, more_helpers: str = "") -> Iterable[str]:
        helpers = helpers_for(self._templates, more_helpers, self._qualifiers)
        if not helpers:
            return self._definitions
        names = (re.findall(r"(\w+)\(", helper)[0] for helper in helpers)
        called = re.compile(rf"\b(?=(?:{'|'.join(names)})\()")
        return [called.sub(f"{self._prefix}_", text) for text in (*helpers, *self._definitions)]
