"""Reading a module: positions, limits, aliases, and errors in place of exceptions."""

# pyright: reportPrivateUsage=false
import re
import threading
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from typing import NamedTuple, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import (
    ArrayAttr,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    ModuleOp,
    StringAttr,
    UnknownLoc,
    UnregisteredOp,
)
from xdsl.ir import Attribute, Operation, Region, SSAValue, TypeAttribute
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError
from xdsl.utils.mlir_lexer import MLIRTokenKind

from quantdialect.support.diagnostics import Position, QuantError, Source, shorten, with_position
from quantdialect.support.limits import MAX_ALIAS_GROWTH, MAX_NESTING, room_to_recurse
from quantdialect.text.attribute_reader import AttributeReader
from quantdialect.text.failures import XDSL_FAILURES, is_our_fault

_Parsed = TypeVar("_Parsed")
_LOCATION_ALIAS = re.compile(r"^[ \t]*+(#[\w$.-]++)\s*+=\s*+loc\b", re.MULTILINE)
_GENERIC_ADVICE = (
    "print the file in generic form, by passing --mlir-print-op-generic to the tool that wrote it"
)
_TOO_DEEP = f"the input is nested more than {MAX_NESTING} levels deep"
# xDSL builds the bodies of named ops by patching a class, and loads dialects on first use.
_READING = threading.RLock()


def read_module(ctx: Context, source: Source, repair: Callable[[Operation], None]) -> ModuleOp:
    """Parses without verifying. Each op gets its position in `source`, and goes to `repair`."""
    if source.text.startswith("ML\udcefR"):
        raise QuantError("this is MLIR bytecode; print it as text with mlir-opt first")
    if "\0" in source.text[:4096]:
        raise QuantError("this is a binary or UTF-16 file; MLIR must be UTF-8 text")
    reader = _Reader(ctx, source, repair)
    try:
        with _READING, room_to_recurse():
            return reader.read()
    except ParseError as error:
        message, offset = error.msg, error.span.start
    except RecursionError:
        message, offset = _TOO_DEEP, reader.pos
    except XDSL_FAILURES as error:
        if is_our_fault(error):
            raise
        message, offset = str(error) or "this cannot be read", reader.pos
    if offset >= len(source.text):
        message, offset = f"unexpected end of file: {message}", len(source.text.rstrip())
    raise QuantError(shorten(message), Position(source, offset))


class _Scopes(dict[str, tuple[SSAValue, ...]]):
    """One table of names for all regions. xDSL copies it at each, which is quadratic."""

    def copy(self) -> "_Scopes":
        return self


class _Extent(NamedTuple):
    """The size of an alias when the aliases in it are written out."""

    length: int
    depth: int


class _Reader(AttributeReader):
    def __init__(self, ctx: Context, source: Source, repair: Callable[[Operation], None]):
        super().__init__(ctx, source)
        self._repair = repair
        self.ssa_values = _Scopes()
        self._file_name = StringAttr(source.name.encode(errors="replace").decode())
        self._line, self._line_start, self._counted_to = source.first_line, 0, 0
        self._depth = self._deepest = 0
        self._aliased_length: int = 0
        self._extents: dict[str, _Extent] = {}
        self._alias_ends: dict[int, int] = {}
        self._has_read_ahead = False
        self._first_uses: dict[str, int] = {}
        self._op_name = ""

    def read(self) -> ModuleOp:
        self._resume_from(0)
        ops: list[Operation] = []
        while (kind := self._current_token.kind) != MLIRTokenKind.EOF:
            if kind in (MLIRTokenKind.HASH_IDENT, MLIRTokenKind.EXCLAMATION_IDENT):
                self._parse_alias_def()
            elif kind == MLIRTokenKind.FILE_METADATA_BEGIN:
                self._parse_file_metadata_dictionary()
            else:
                ops.append(self.expect(self.parse_optional_operation, "expected an operation"))
        for name in self.forward_ssa_references:
            self.raise_error(f"%{name} is used but never defined", self._first_uses[name])
        if len(ops) == 1 and isinstance(ops[0], ModuleOp):
            return ops[0]
        module = ModuleOp(ops)
        module.location = with_position(UnknownLoc(), Position(self.source, 0))
        return module

    def parse_optional_unresolved_operand(self):
        operand = super().parse_optional_unresolved_operand()
        if operand is not None and (name := operand.operand_name) not in self.ssa_values:
            self._first_uses.setdefault(name, operand.span.start)
        return operand

    def parse_operation(self) -> Operation:
        start = self.pos
        if self._current_token.kind == MLIRTokenKind.PERCENT_IDENT:
            start = self._after_blanks(self.source.text.find("=", start) + 1 or start)
        here, outer = self._location_at(start), self._op_name
        try:
            op = super().parse_operation()
        except XDSL_FAILURES as error:
            if is_our_fault(error):
                raise
            cause = f" ({error})" if str(error) else ""
            is_generic = self.source.text.startswith('"', start)
            advice = "" if is_generic else f". If it is valid MLIR: {_GENERIC_ADVICE}"
            self.raise_error(f"this op cannot be read{cause}{advice}", start)
        self._op_name = outer
        self._repair(op)
        location = here if isinstance(op.location, UnknownLoc) else op.location
        op.location = with_position(location, Position(self.source, start))
        for region in op.regions:
            # The bodies of linalg's named ops are implied, so they have no position of their own.
            if (block := region.first_block) and (first := block.first_op):
                for implied in block.ops if isinstance(first.location, UnknownLoc) else ():
                    implied.location = op.location
        return op

    def _location_at(self, offset: int) -> FileLineColLoc:
        text = self.source.text
        if (newline := text.rfind("\n", self._counted_to, offset)) >= 0:
            # Searching is far quicker than counting, and a constant's line may be most of the file.
            first = text.find("\n", self._counted_to)
            self._line += text.count("\n", first, newline + 1)
            self._line_start = newline + 1
        self._counted_to = offset
        column = offset - self._line_start + 1
        return FileLineColLoc(self._file_name, IntAttr(self._line), IntAttr(column))

    def parse_comma_separated_list(
        self, delimiter: Parser.Delimiter, parse: Callable[[], _Parsed], context_msg: str = ""
    ) -> list[_Parsed]:
        """Several results of a `linalg.generic` are in parentheses, which xDSL only prints."""
        is_results = self._op_name == "linalg.generic" and parse == self.parse_attribute
        if is_results and self._current_token.kind == MLIRTokenKind.L_PAREN:
            delimiter = self.Delimiter.PAREN
        return super().parse_comma_separated_list(delimiter, parse, context_msg)

    def _get_op_by_name(self, name: str) -> type[Operation]:
        self._op_name = name
        op_type = self.ctx.get_optional_op(name, dialect_stack=self._parser_state.dialect_stack)
        if op_type is not None and not issubclass(op_type, UnregisteredOp):
            return op_type
        start = max(self.source.text.rfind(name, 0, self.pos), 0)
        is_generic = self.source.text[start - 1 : start] == '"'
        if op_type is not None and is_generic:
            return op_type
        known = [op.name for op in self.ctx.loaded_ops]
        if op_type is None and (close := get_close_matches(name[:100], known, 1, cutoff=0.85)):
            advice = f"did you mean '{close[0]}'?"
        elif is_generic:
            advice = "--allow-unregistered-dialect passes the ops of other dialects through"
        else:
            advice = f"its custom syntax cannot be read, so {_GENERIC_ADVICE}"
        self.raise_error(f"op '{name}' is not registered; {advice}", start - is_generic)

    def _nested(self, parse: Callable[[], _Parsed]) -> _Parsed:
        self._depth += 1
        self._reach(self._depth)
        parsed = parse()
        self._depth -= 1
        return parsed

    def _reach(self, depth: int) -> None:
        if depth > MAX_NESTING:
            self.raise_error(_TOO_DEEP)
        self._deepest = max(self._deepest, depth)

    def parse_optional_region(
        self, arguments: Sequence[Parser.Argument] | None = None
    ) -> Region | None:
        outer_names = len(self.ssa_values)
        parse = super().parse_optional_region
        region = self._nested(lambda: parse(arguments))
        while len(self.ssa_values) > outer_names:
            self.ssa_values.popitem()
        return region

    def parse_optional_type(self) -> TypeAttribute | None:
        return self._nested(super().parse_optional_type)

    def parse_optional_attribute(self) -> Attribute | None:
        return self._nested(super().parse_optional_attribute)

    def _parse_alias_def(self) -> None:
        start, name = self.pos, self._current_token.text
        if start in self._alias_ends:
            self._resume_from(self._alias_ends[start])
            return
        outer = self._depth, self._deepest, self._aliased_length
        self._depth = self._deepest = self._aliased_length = 0
        super()._parse_alias_def()
        extent = _Extent(self.pos - start + self._aliased_length, self._deepest)
        if extent.length > len(self.source.text) + MAX_ALIAS_GROWTH:
            self.raise_error(f"alias {name} expands to over 1 MB more than the whole file", start)
        self._extents[name] = extent
        self._alias_ends[start] = self.pos
        self._depth, self._deepest, self._aliased_length = outer

    def _parse_extended_type_or_attribute(self, attr_or_dialect_name: str, is_type: bool):  # pyright: ignore[reportIncompatibleMethodOverride]
        if extent := self._extents.get(("!" if is_type else "#") + attr_or_dialect_name):
            self._aliased_length += extent.length
            self._reach(self._depth + extent.depth - 1)
        return super()._parse_extended_type_or_attribute(attr_or_dialect_name, is_type)

    def _parse_location(self) -> LocationAttr:
        token = self._current_token
        if token.kind == MLIRTokenKind.HASH_IDENT:
            if token.text not in self.attribute_aliases:
                self._read_location_aliases_ahead()
            return super()._parse_location()
        return self._nested(self._parse_location_body)

    def _parse_location_body(self) -> LocationAttr:
        start = self.pos
        if self.parse_optional_keyword("fused") and self.parse_optional_punctuation("<"):
            metadata = self.parse_attribute()
            self.parse_punctuation(">")
            parts = self.parse_comma_separated_list(self.Delimiter.SQUARE, self._parse_location)
            return FusedLoc(ArrayAttr(parts), metadata)
        self._resume_from(start)
        location = super()._parse_location()
        # xDSL has no ranges, so a range keeps its start.
        if isinstance(location, FileLineColLoc) and self.parse_optional_keyword("to"):
            self.parse_optional_integer()
            self.parse_punctuation(":")
            self.parse_integer()
        return location

    def _read_location_aliases_ahead(self) -> None:
        """Reads the location aliases first, since MLIR prints them after their uses."""
        if self._has_read_ahead:
            return
        self._has_read_ahead = True
        here = self.pos
        for definition in _LOCATION_ALIAS.finditer(self.source.text, here):
            self._resume_from(definition.start(1))
            self._parse_alias_def()
        self._resume_from(here)
