"""The pieces that the types' syntax is made of."""

import math
import re
import struct
from collections.abc import Generator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import AnyFloat, f64
from xdsl.parser import AttrParser
from xdsl.utils.exceptions import VerifyException

from quantdialect.params.storage import FLOAT_FORMATS, Storage
from quantdialect.support.arrays import Array
from quantdialect.text.cursor import next_word, skip_to, text_of
from quantdialect.text.float_columns import column_of, float_column, text_of_columns
from quantdialect.text.floats import format_f64

QUANTILE_IS_UNSUPPORTED = "!quant.quantile (lookup-table storage) is not supported"
MAX_PARAMETER_RANK = 32

_INTEGER_STORAGE = re.compile(r"(i|si|u|ui)(\d{1,9})")
_ENTRY = r"\d++\.\d*+(?:[eE][+-]?\d++)?+(?::-?\d{1,18}+)?+"
_PLAIN_TABLE = re.compile(rf"(?:[{{\s]*+{_ENTRY}[}}\s]*+(?:,|(?=>)))++(?<!,)", re.ASCII)
_ONLY_PUNCTUATION = {code: None for code in range(128) if chr(code) not in "{},"}
_NO_BRACES = str.maketrans("{}", "  ")
_PIECE_ENTRIES = 1 << 14


class Parameters(NamedTuple):
    scales: Array
    zero_points: Array


@contextmanager
def errors_at(parser: AttrParser, position: int) -> Generator[None]:
    try:
        yield
    except (ValueError, VerifyException) as error:
        parser.raise_error(str(error), position)


def parse_storage(parser: AttrParser) -> Storage:
    """Reads `i8`, `u4<1:15>` or `f8E4M3FN`."""
    start, name = parser.pos, next_word(parser)
    if name == "!quant.quantile":
        parser.raise_error(QUANTILE_IS_UNSUPPORTED)
    integer = _INTEGER_STORAGE.fullmatch(name)
    if not integer and name not in FLOAT_FORMATS:
        floats = ", ".join(FLOAT_FORMATS)
        parser.raise_error(f"expected a storage type: i1 to i32, u1 to u32, {floats}")
    parser.parse_identifier()
    with errors_at(parser, start):
        if integer:
            storage = Storage.integer(int(integer[2]), is_signed="u" not in integer[1])
        else:
            storage = Storage.floating(name)
        if parser.parse_optional_punctuation("<"):
            lowest = parse_integer(parser, 64, "the storage minimum")
            parser.parse_punctuation(":", " between the storage bounds")
            storage = storage.narrowed(lowest, parse_integer(parser, 64, "the storage maximum"))
            parser.parse_punctuation(">", " after the storage bounds")
    return storage


def parse_expressed(parser: AttrParser) -> AnyFloat:
    start = parser.pos
    if not isinstance(expressed := parser.parse_type(), AnyFloat):
        parser.raise_error(f"the expressed type must be a float type, not {expressed}", start)
    return expressed


def parse_integer(parser: AttrParser, bits: int, role: str) -> int:
    start = parser.pos
    value = parser.parse_integer(allow_boolean=False, context_msg=f" as {role}")
    if not -(1 << (bits - 1)) <= value < 1 << (bits - 1):
        parser.raise_error(f"{role} does not fit {bits} bits", start)
    return value


def parse_f64(parser: AttrParser, role: str) -> float:
    """A decimal literal with a point, or the bits of an f64 in hex."""
    start = parser.pos
    is_negative = parser.parse_optional_punctuation("-") is not None
    if next_word(parser).startswith("0x"):
        bits = parser.parse_integer()
        if is_negative or bits >> 64:
            parser.raise_error(f"{role} in hex must be the 64 bits of an f64", start)
        return struct.unpack(">d", bits.to_bytes(8))[0]
    if (value := parser.parse_optional_float(allow_negative=False)) is None:
        parser.raise_error(f"expected {role} with a decimal point, such as 2.0 or 1.0e-3", start)
    return -value if is_negative else value


def parse_entry(parser: AttrParser) -> Parameters:
    """Reads `scale` or `scale:zero_point`."""
    scale = parse_f64(parser, "a scale")
    has_zero_point = parser.parse_optional_punctuation(":")
    zero_point = parse_integer(parser, 64, "the zero point") if has_zero_point else 0
    return Parameters(np.array(scale), np.array(zero_point, np.int64))


def parse_table(parser: AttrParser, rank: int = 1) -> Parameters:
    """Entries in nested braces."""
    start = parser.pos
    plain = rank == 1 and _PLAIN_TABLE.match(text_of(parser), start)
    if plain and (table := _read_plain(plain[0])):
        skip_to(parser, plain.end())
        return table
    if rank > MAX_PARAMETER_RANK:
        parser.raise_error(f"scales may be nested at most {MAX_PARAMETER_RANK} deep")
    parser.parse_punctuation("{", " before the scales")
    rows = parser.parse_comma_separated_list(
        parser.Delimiter.NONE,
        lambda: parse_table(parser, rank + 1) if next_word(parser) == "{" else parse_entry(parser),
    )
    parser.parse_punctuation("}", " after the scales")
    if any(row.scales.shape != rows[0].scales.shape for row in rows):
        parser.raise_error("the rows of scales differ in length or depth", start)
    return Parameters(*(np.stack(column) for column in zip(*rows, strict=True)))


def _read_plain(text: str) -> Parameters | None:
    """A table of decimal entries, read in bulk. None if its braces are not regular."""
    punctuation = text.translate(_ONLY_PUNCTUATION)
    rank = len(punctuation) - len(punctuation.lstrip("{"))
    if not 0 < rank <= MAX_PARAMETER_RANK:
        return None
    shape: list[int] = []
    expected = ""
    for depth in range(1, rank + 1):
        count = punctuation.count(",", 0, punctuation.find("}" * depth)) + 1
        shape.insert(0, max(count // math.prod(shape), 1))
        expected = "{" + ",".join([expected] * shape[0]) + "}"
    if punctuation != expected:
        return None
    entries = text.translate(_NO_BRACES).split(",")
    if ":" not in text:
        return Parameters(np.reshape(list(map(float, entries)), shape), np.zeros(shape, np.int64))
    pairs = [entry.partition(":") for entry in entries]
    scales = [float(scale) for scale, _, _ in pairs]
    zero_points = [int(zero_point or 0) for _, _, zero_point in pairs]
    return Parameters(np.reshape(scales, shape), np.array(zero_points, np.int64).reshape(shape))


def format_table(
    scales: Array, zero_points: Array, separator: str, precision: AnyFloat = f64
) -> list[str]:
    """Spells a table of scales and zero points, in pieces."""

    def spell_zero_point(zero_point: int) -> str:
        return f":{zero_point}" if zero_point else ""

    def spell_gap(rows_ended: int) -> str:
        is_last = rows_ended == scales.ndim
        return "}" * rows_ended + ("" if is_last else separator + "{" * rows_ended)

    if not scales.ndim:
        return [format_f64(scales.item(), precision), spell_zero_point(zero_points.item())]
    row_sizes = np.cumprod(scales.shape[::-1])[:, None]
    pieces = ["{" * scales.ndim]
    for start in range(0, scales.size, _PIECE_ENTRIES):
        stop = min(start + _PIECE_ENTRIES, scales.size)
        rows_ended = (np.arange(start + 1, stop + 1) % row_sizes == 0).sum(axis=0)
        pieces.append(
            text_of_columns(
                float_column(scales.flat[start:stop].astype(np.float64), precision),
                column_of(zero_points.flat[start:stop], spell_zero_point),
                column_of(rows_ended, spell_gap),
            )
        )
    return pieces
