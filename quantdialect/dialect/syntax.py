"""The pieces that the types' syntax is made of."""

import re
import struct
from collections.abc import Generator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import AnyFloat, f64
from xdsl.parser import AttrParser
from xdsl.utils.exceptions import VerifyException

from quantdialect.params.floats import Array
from quantdialect.params.storage import FLOAT_FORMATS, Storage
from quantdialect.text.cursor import next_word, skip_to, text_of
from quantdialect.text.floats import format_f64

QUANTILE_IS_UNSUPPORTED = "!quant.quantile (lookup-table storage) is not supported"
MAX_PARAMETER_RANK = 32

_INTEGER_STORAGE = re.compile(r"(i|si|u|ui)(\d{1,9})")
_ENTRY = r"\s*+\d++\.\d*+(?:[eE][+-]?\d++)?+(?::-?\d{1,18}+)?+\s*+"
_PLAIN_ROW = re.compile(rf"\{{(?:{_ENTRY},)*+{_ENTRY}\}}", re.ASCII)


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
    """`i8`, `u4<1:15>` or `f8E4M3FN`."""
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
    """`scale` or `scale:zero_point`."""
    scale = parse_f64(parser, "a scale")
    has_zero_point = parser.parse_optional_punctuation(":")
    zero_point = parse_integer(parser, 64, "the zero point") if has_zero_point else 0
    return Parameters(np.array(scale), np.array(zero_point, np.int64))


def parse_table(parser: AttrParser, rank: int = 1) -> Parameters:
    """Entries in nested braces."""
    start = parser.pos
    if row := _PLAIN_ROW.match(text_of(parser), start):
        skip_to(parser, row.end())
        return _read_row(row[0])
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


@lru_cache(maxsize=8)
def _read_row(text: str) -> Parameters:
    entries = [entry.partition(":") for entry in text[1:-1].split(",")]
    scales = [float(scale) for scale, _, _ in entries]
    zero_points = [int(zero_point or 0) for _, _, zero_point in entries]
    return Parameters(np.array(scales), np.array(zero_points, np.int64))


def format_table(
    scales: Array, zero_points: Array, separator: str, precision: AnyFloat = f64
) -> str:
    entries = [
        format_f64(scale, precision) + (f":{zero_point}" if zero_point else "")
        for scale, zero_point in zip(
            scales.ravel().tolist(), zero_points.ravel().tolist(), strict=True
        )
    ]
    for length in reversed(scales.shape):
        rows = range(0, len(entries), length)
        entries = ["{" + separator.join(entries[i : i + length]) + "}" for i in rows]
    return entries[0]
