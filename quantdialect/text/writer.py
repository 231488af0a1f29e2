"""Printing a module, with exact constants and its resources."""

import io
import math
import struct
from collections.abc import Mapping, Sequence
from typing import IO, Any, cast

from xdsl.dialects.builtin import (
    AffineMapAttr,
    AnyFloat,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    ModuleOp,
    TensorType,
)
from xdsl.ir import Attribute, BuiltinAttribute, Operation, SSAValue
from xdsl.printer import Printer

from quantdialect.support.limits import room_to_recurse
from quantdialect.text.attribute_reader import FRACTION_BITS
from quantdialect.text.forms import OpForm, form_of

# No text that was read has these characters.
_OPEN, _CLOSE = "\ud800", "\ud801"
_AS_FORMAT = str.maketrans({"{": "{{", "}": "}}", _OPEN: "{", _CLOSE: "}"})


def print_module(module: ModuleOp, *, generic: bool = False, debuginfo: bool = False) -> str:
    """The text of a module, which reads back with the same bits here and in mlir-opt."""
    stream = io.StringIO(newline="")
    write_module(module, stream, generic=generic, debuginfo=debuginfo)
    return stream.getvalue()


def write_module(
    module: ModuleOp,
    stream: IO[str],
    *,
    generic: bool = False,
    debuginfo: bool = False,
    aliases: Mapping[Attribute, str] | None = None,
) -> None:
    """
    Writes the same text a piece at a time, and never holds the whole of it. `aliases` names the
    types that are spelled only once, before the module.
    """
    with room_to_recurse():
        _Writer(stream, generic, debuginfo).print_file(module, aliases or {})


class _Writer(Printer):
    def __init__(self, stream: IO[str], generic: bool, debuginfo: bool):
        super().__init__(stream, print_generic_format=generic, print_debuginfo=debuginfo)
        # By identity: hashing a type costs more than printing it. The module keeps them alive.
        self._spellings: dict[int, tuple[Attribute, str]] = {}
        self._blobs: dict[str, str] = {}
        self._templates: dict[OpForm, str] = {}
        self._aliases: dict[Attribute, str] = {}
        self._aliased_kinds: set[type] = set()

    def print_file(self, module: ModuleOp, aliases: Mapping[Attribute, str]) -> None:
        for aliased, name in aliases.items():
            self.print_string(f"!{name} = ")
            self.print_attribute(aliased)
            self.stream.write("\n")
        self._aliases, self._aliased_kinds = {**aliases}, {*map(type, aliases)}
        self.print_op(module)
        write = self.stream.write
        write("\n")
        if not self._blobs:
            return
        write("\n{-#\n  dialect_resources: {\n    builtin: {")
        for number, (key, blob) in enumerate(self._blobs.items()):
            write(",\n      " if number else "\n      ")
            self.print_identifier_or_string_literal(key)
            write(f': "{blob}"')
        write("\n    }\n  }\n#-}\n")

    def print_string(self, text: str, *, indent: int | None = None) -> None:
        if "\n" in text:
            super().print_string(text, indent=indent)
        else:
            self.stream.write(text)

    def print_op(self, op: Operation) -> None:
        form = None if op.regions or self.print_debuginfo else form_of(op)
        values = op.results + op._operands  # pyright: ignore[reportPrivateUsage]
        if form is None or len(set(map(id, values))) < len(values):
            self._print_anew(op)
            return
        if form not in self._templates:
            self._templates[form] = self._template(op, values)
        self.stream.write(self._templates[form].format(*map(self._name_of, values)))

    def _template(self, op: Operation, values: Sequence[SSAValue]) -> str:
        """The op's text, with a numbered field in the place of each value's name."""
        stream, names = self.stream, self._ssa_values
        self.stream = text = io.StringIO()
        self._ssa_values = {
            value: f"{_OPEN}{number}{_CLOSE}" for number, value in enumerate(values)
        }
        self._print_anew(op)
        self.stream, self._ssa_values = stream, names
        return text.getvalue().translate(_AS_FORMAT)

    def _name_of(self, value: SSAValue) -> str:
        if name := self._ssa_values.get(value):
            return name
        if value.name_hint is None:
            return self._ssa_values.setdefault(value, self._get_new_valid_name_id())
        stream, self.stream = self.stream, io.StringIO()
        name = self.print_ssa_value(value)
        self.stream = stream
        return name

    def _print_new_line(self, indent: int | None = None, print_message: bool = True) -> None:
        levels = self._indent if indent is None else indent
        self.stream.write("\n" + " " * (levels * self.indent_num_spaces))

    def print_string_literal(self, string: str) -> None:
        if string.isascii() and string.isalnum():
            self.stream.write(f'"{string}"')
        else:
            super().print_string_literal(string)

    def _print_anew(self, op: Operation) -> None:
        before = self.print_generic_format
        self.print_generic_format = before or _custom_form_loses_something(op)
        super().print_op(op)
        self.print_generic_format = before

    def print_attribute(self, attribute: Attribute) -> None:
        kind = attribute.__class__
        is_plain_tensor = kind is TensorType and isinstance(
            cast(Any, attribute).element_type, BuiltinAttribute
        )
        if is_plain_tensor or kind is AffineMapAttr:
            if id(attribute) not in self._spellings:
                self._spellings[id(attribute)] = attribute, str(attribute)
            self.print_string(self._spellings[id(attribute)][1])
        elif kind is DenseIntOrFPElementsAttr or kind is DenseResourceAttr:
            self._print_constant(cast(Any, attribute))
        elif kind in self._aliased_kinds and attribute in self._aliases:
            self.print_string(f"!{self._aliases[attribute]}")
        else:
            super().print_attribute(attribute)

    def _print_constant(self, attr: DenseIntOrFPElementsAttr | DenseResourceAttr) -> None:
        # Imported here so that a module without constants does not pay for NumPy.
        from quantdialect.text.dense import print_dense, resource_blob

        if isinstance(attr, DenseIntOrFPElementsAttr):
            print_dense(attr.type, attr.data, self)
        else:
            self.print_string("dense_resource")
            with self.in_angle_brackets():
                self.print_identifier_or_string_literal(attr.resource_handle)
            if blob := resource_blob(attr):
                self._blobs[attr.resource_handle.data] = blob
        self.print_string(" : ")
        self.print_attribute(attr.type)

    def print_float(self, value: float, type: AnyFloat) -> None:
        fraction_bits = FRACTION_BITS.get(type.name)
        if fraction_bits is None or not math.isnan(value):
            super().print_float(value, type)
            return
        wide = int.from_bytes(struct.pack(">d", value))
        payload = wide % (1 << 52) >> (52 - fraction_bits) or 1 << (fraction_bits - 1)
        # This type has only one NaN of each sign.
        payload = 0b111 if type.name == "f8E4M3FN" else payload
        sign_bit = 1 << (type.bitwidth - 1)
        exponent = sign_bit - (1 << fraction_bits)
        self.print_string(f"0x{(wide >> 63) * sign_bit | exponent | payload:X}")


def _custom_form_loses_something(op: Operation) -> bool:
    """Whether xDSL's custom form would omit a matmul's maps or a declaration's attributes."""
    if op.name == "linalg.matmul":
        default = cast(Any, op).get_irdl_definition().properties["indexing_maps"].default_value
        return op.properties.get("indexing_maps", default) != default
    if op.name == "linalg.generic":
        # Stock xDSL cannot read its own form of several results.
        return len(op.results) > 1
    if op.name == "func.func" and not op.regions[0].blocks:
        return "arg_attrs" in op.properties or "res_attrs" in op.properties
    return False
