"""Reading constants, resources and types without changing a bit, and each type only once."""

# pyright: reportPrivateUsage=false
import math
import re
import struct
from collections.abc import Sequence
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects.builtin import (
    AnyDenseElement,
    AnyFloat,
    BytesAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    FloatAttr,
    FloatData,
    IndexType,
    IntegerAttr,
    RankedStructure,
    ShapedType,
    TensorType,
    f32,
    f64,
)
from xdsl.ir import Attribute, BuiltinAttribute, Data, SSAValue, TypeAttribute
from xdsl.ir.affine import AffineBinaryOpExpr, AffineExpr, AffineMap, AffineSet
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRTokenKind

from quantdialect.support.diagnostics import Source
from quantdialect.support.limits import MAX_AFFINE_DEPTH, MAX_INTEGER_BITS
from quantdialect.text.lexer import BLANK, STRING, Lexer

_BLANK = re.compile(BLANK, re.ASCII)
_UP_TO_CLOSING_ANGLE = re.compile(r"(?:[^>/]++|//[^\n]*+|/)*+")
_BLOB = re.compile(r"0x[0-9a-fA-F]{8,}+")
_ARRAY_WITH_HEX = re.compile(r"<\s*+b?f\d++\s*+:((?=[^>]*0x)[^>]*+)>")
_KEPT_AS_TEXT = re.compile(
    rf'sparse<[^>]*+>|dense<(?!"0x)(?:[\s\[\],]|{STRING})*+>(?=\s*+:\s*+tensor<[\dx]*+!)'
)
_PLAIN_FLOAT = re.compile(r"(-?\d++\.\d*+(?:[eE][+-]?\d++)?+) : f(32|64)(?![\w$.])", re.ASCII)
_MAX_CACHED_ANGLES = 8

FRACTION_BITS = {"f16": 10, "bf16": 7, "f32": 23, "f8E4M3FN": 3, "f8E5M2": 2}
"""The float types whose NaN payloads a conversion to Python's float would change."""


@irdl_attr_definition
class VerbatimAttr(Data[str], BuiltinAttribute):
    """Sparse constants and constants of strings, which xDSL lacks. They pass through as text."""

    name = "verbatim"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        parser.raise_error("this attribute has no syntax of its own")

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.data, indent=0)

    print_builtin = print_parameter


class AttributeReader(Parser):
    def __init__(self, ctx: Context, source: Source):
        super().__init__(ctx, "", source.name)
        self._parser_state.lexer = Lexer(Input(source.text, source.name))
        self.source = source
        self._types: dict[str, TypeAttribute] = {}
        self._blobs: dict[str, str] = {}

    def _after_blanks(self, offset: int) -> int:
        blanks = _BLANK.match(self.source.text, offset)
        return blanks.end() if blanks else offset

    def parse_optional_type(self) -> TypeAttribute | None:
        span = self._current_token.span
        end = self._end_of_brackets(span.end) if span.len > 1 else None
        if end is None:
            return super().parse_optional_type()
        spelling = self.source.text[span.start : end]
        if (known := self._types.get(spelling)) is not None:
            self._resume_from(end)
            return known
        parsed = super().parse_optional_type()
        if parsed is not None and self.pos == self._after_blanks(end):
            self._types[spelling] = parsed
        return parsed

    def _end_of_brackets(self, start: int) -> int | None:
        """A guess at the end of the `<...>` at `start`. It is only trusted once a parse agrees."""
        text = self.source.text
        if not text.startswith("<", start) or self._current_token.text == "dense":
            return None
        end = start
        for closed in range(1, _MAX_CACHED_ANGLES):
            end = text.find(">", end) + 1
            if end and text.count("<", start, end) == closed:
                return end
        return None

    def _parse_optional_integer_or_float_type(self) -> TypeAttribute | None:
        start = self.pos
        parsed = super()._parse_optional_integer_or_float_type()
        if getattr(parsed, "bitwidth", 0) > MAX_INTEGER_BITS:
            self.raise_error(f"an integer type may have at most {MAX_INTEGER_BITS} bits", start)
        return parsed

    def parse_affine_map(self) -> AffineMap:
        start, map = self.pos, super().parse_affine_map()
        self._check_depth(map.results, start)
        return map

    def parse_affine_map_of_ssa_ids(self) -> tuple[AffineMap, Sequence[SSAValue[IndexType]]]:
        start, (map, operands) = self.pos, super().parse_affine_map_of_ssa_ids()
        self._check_depth(map.results, start)
        return map, operands

    def parse_affine_set(self) -> AffineSet:
        start, affine_set = self.pos, super().parse_affine_set()
        self._check_depth([side for c in affine_set.constraints for side in (c.lhs, c.rhs)], start)
        return affine_set

    def _check_depth(self, level: Sequence[AffineExpr], start: int) -> None:
        """Refuses an expression too deep for xDSL, which prints and compares it by recursion."""
        for _ in range(MAX_AFFINE_DEPTH):
            operators = [part for part in level if isinstance(part, AffineBinaryOpExpr)]
            level = [side for operator in operators for side in (operator.lhs, operator.rhs)]
            if not level:
                return
        self.raise_error(f"an affine expression may be at most {MAX_AFFINE_DEPTH} deep", start)

    def parse_optional_builtin_int_or_float_attr(self) -> IntegerAttr | FloatAttr | None:
        token = self._current_token
        attr = super().parse_optional_builtin_int_or_float_attr()
        if isinstance(attr, FloatAttr) and attr.type.bitwidth > 64:
            self.raise_error(f"constants of {attr.type} are not supported", token.span)
        if not isinstance(attr, FloatAttr) or not math.isnan(attr.value.data):
            return attr
        fraction_bits = FRACTION_BITS.get(attr.type.name)
        if fraction_bits is None or not token.text.startswith("0x"):
            return attr
        bits = int(token.text, 16)
        sign, payload = bits >> (attr.type.bitwidth - 1), bits % (1 << fraction_bits)
        wide = sign << 63 | 0x7FF << 52 | payload << (52 - fraction_bits)
        (value,) = struct.unpack(">d", wide.to_bytes(8))
        return type(attr).new([FloatData(value), attr.type])

    def parse_optional_attribute(self) -> Attribute | None:
        if number := _PLAIN_FLOAT.match(self.source.text, self.pos):
            self._resume_from(number.end())
            return FloatAttr(float(number[1]), f32 if number[2] == "32" else f64)
        is_word = self._current_token.kind == MLIRTokenKind.BARE_IDENT
        if not is_word or not (literal := _KEPT_AS_TEXT.match(self.source.text, self.pos)):
            return super().parse_optional_attribute()
        self._resume_from(literal.end())
        self.parse_punctuation(":")
        return VerbatimAttr(f"{literal[0]} : {self.parse_type()}")

    def _parse_builtin_densearray_attr(self) -> DenseArrayBase[Any] | None:
        """Reads a dense array, with the hex floats that xDSL prints and does not read."""
        if not (hex := _ARRAY_WITH_HEX.match(self.source.text, self.pos)):
            return super()._parse_builtin_densearray_attr()
        from quantdialect.text.dense_literal import LiteralError, read_literal

        self.parse_punctuation("<")
        element, listed = cast(AnyFloat, self.parse_type()), f"[{hex[1]}]"
        try:
            data = read_literal(
                listed, 0, len(listed), TensorType(element, [listed.count(",") + 1])
            )
        except LiteralError as error:
            self.raise_error(str(error), hex.start(1) + error.offset - 1)
        self._resume_from(hex.end())
        return DenseArrayBase(element, BytesAttr(data))

    def parse_dense_int_or_fp_elements_attr(
        self, type: RankedStructure[AnyDenseElement] | None
    ) -> DenseIntOrFPElementsAttr:
        # Imported here so that a module without constants does not pay for NumPy.
        from quantdialect.text.dense import dense_from_bytes
        from quantdialect.text.dense_literal import LiteralError, read_literal

        if self._current_token.kind != MLIRTokenKind.LESS:
            self.raise_error("expected '<' after 'dense'")
        text = self.source.text
        start = self._after_blanks(self._current_token.span.end)
        if text.startswith('"', start):
            end = text.find('"', start + 1) + 1 or len(text)
        else:
            inside = _UP_TO_CLOSING_ANGLE.match(text, start)
            end = inside.end() if inside else start
        if end == len(text):
            self.raise_error("the file ends inside this constant; is it truncated?", start)
        self._resume_from(end)
        self.parse_punctuation(">", " after a dense constant")
        if type is None:
            self.parse_punctuation(":", " and a type after a dense constant")
            type = self._parse_dense_literal_type()
        try:
            return dense_from_bytes(type, read_literal(text, start, end, type))
        except LiteralError as error:
            self.raise_error(str(error), error.offset)

    def _parse_builtin_dense_resource_attr(self) -> DenseResourceAttr:
        with self.in_angle_brackets():
            key = self.parse_identifier_or_str_literal(" as the name of a resource")
        self.parse_punctuation(":")
        start = self.pos
        if not isinstance(shaped := self.parse_type(), ShapedType):
            self.raise_error(f"a resource needs a shaped type, not {shaped}", start)
        attr = DenseResourceAttr.from_params(key, shaped)
        # xDSL keeps blobs in one table for the whole process. These stay with their file.
        object.__setattr__(attr, "blobs", self._blobs)
        return attr

    def _parse_single_dialect_resources(self) -> None:
        if self.parse_optional_keyword("builtin") is None:
            self.raise_error("only the builtin dialect's resources are supported")
        self.parse_punctuation(":")
        self.parse_comma_separated_list(self.Delimiter.BRACES, self._parse_blob)

    def _parse_blob(self) -> None:
        key = self.parse_identifier_or_str_literal(" as the name of a resource")
        self.parse_punctuation(":")
        token = self._parse_token(MLIRTokenKind.STRING_LIT, "expected a hex string")
        blob = self.source.text[token.span.start + 1 : token.span.end - 1]
        if len(blob) % 2 or not _BLOB.fullmatch(blob):
            self.raise_error("a resource must be 0x and at least four pairs of digits", token.span)
        self._blobs[key] = blob
