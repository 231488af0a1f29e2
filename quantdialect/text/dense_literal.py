"""The text inside `dense<...>`, read in bulk and checked against its type."""

import binascii
import io
import math
import re

import numpy as np
from xdsl.dialects.builtin import AnyDenseElement, AnyFloat, IntegerType, Signedness, i1

from quantdialect.support.arrays import Array
from quantdialect.support.elements import bit_width, dtype_of, optional_dtype, wrap
from quantdialect.support.limits import MAX_ELEMENTS, MAX_SPLAT_ELEMENTS
from quantdialect.text.dense import DenseType, part_type


class LiteralError(ValueError):
    def __init__(self, message: str, offset: int):
        super().__init__(message)
        self.offset = offset


def _list_of(word: str) -> re.Pattern[str]:
    return re.compile(rf"(?:[\s\[(]*+(?:{word})[\s\])]*+(?:,(?!\s*+\Z)|\Z))*+", re.ASCII)


_FLOAT = r"\d++\.\d*+(?:[eE][+-]?\d++)?+"
_WORD = rf"(?:-\s*+)?(?:0x[0-9a-fA-F]++|{_FLOAT}|\d++)|true|false"
_WORDS = re.compile(_WORD, re.ASCII)
_ANY_LIST = _list_of(_WORD)
_FLOAT_LIST = _list_of(rf"-?{_FLOAT}")
# Eighteen digits cannot overflow int64.
_INTEGER_LIST = _list_of(r"-?\d{1,18}+")
_ONLY_PUNCTUATION = {code: None for code in range(128) if chr(code) not in "[](),"}
_NO_BRACKETS = str.maketrans("[]()", "    ")
_HEX_CHUNK = 1 << 16


def read_literal(text: str, start: int, end: int, type: DenseType) -> bytes:
    """Reads the literal in `text[start:end]` as xDSL's bytes: all elements, or one for a splat."""
    part, _ = part_type(type.element_type)
    if not 0 < bit_width(part) <= 64:
        raise LiteralError(f"constants of {part} are not supported; the limit is 64 bits", start)
    count = math.prod(type.get_shape())
    if count > MAX_SPLAT_ELEMENTS:
        raise LiteralError(f"a splat may have at most 2^59 elements, not {count}", start)
    if text.startswith('"', start):
        return _read_hex(text, start, end, type, count)
    body = text[start:end]
    if "//" in body:
        body = re.sub(r"//.*", lambda comment: " " * len(comment[0]), body)
    if not body.strip("[], \t\r\n"):
        if count:
            raise LiteralError(f"the constant has no elements, but {type} has {count}", start)
        return b""
    return _read_list(body, start, type, count)


def _read_hex(text: str, start: int, end: int, type: DenseType, count: int) -> bytes:
    if not text.startswith('"0x', start):
        raise LiteralError("a constant given as a string must be hex that starts with 0x", start)
    # Joining the chunks would hold the data twice.
    decoded, chunks = io.BytesIO(), range(start + 3, end - 1, _HEX_CHUNK)
    try:
        decoded.writelines(binascii.a2b_hex(text[i : min(i + _HEX_CHUNK, end - 1)]) for i in chunks)
    except ValueError:
        raise LiteralError("a hex constant must be whole pairs of hex digits", start) from None

    data, (part, parts) = decoded.getvalue(), part_type(type.element_type)
    if type.element_type == i1 and len(data) == 1 and data[0] in (0, 255):
        return data
    size = -(-bit_width(part) // 8)
    is_bit_packed = type.element_type == i1 and len(data) == -(-count // 8)
    if not is_bit_packed and len(data) not in (size * parts, size * parts * count):
        needed = -(-count // 8) if type.element_type == i1 else size * parts * count
        raise LiteralError(f"the constant has {len(data)} bytes, but {type} needs {needed}", start)
    if is_bit_packed or len(data) != size * parts:
        _check_count(count, start)
    held = part.compile_time_size
    if isinstance(part, AnyFloat) or bit_width(part) == held * 8:
        return data
    raw = np.frombuffer(data, np.uint8)
    if is_bit_packed:
        return _integer_bytes(np.unpackbits(raw, count=count, bitorder="little"), part)
    if part == i1 and (len(data) != count * parts or raw.max(initial=0) > 1):
        raise LiteralError(f"the constant has {len(data)} bytes, which do not fit {type}", start)
    widened = np.pad(raw.reshape(-1, size), [(0, 0), (0, held - size)])
    return _integer_bytes(widened.view(f"u{held}"), part)


def _read_list(body: str, start: int, type: DenseType, count: int) -> bytes:
    part, parts = part_type(type.element_type)
    plain = (_FLOAT_LIST if isinstance(part, AnyFloat) else _INTEGER_LIST).fullmatch(body)
    if not plain and (valid := _ANY_LIST.match(body)) and valid.end() < len(body):
        skipped = len(body) - len(body[valid.end() :].lstrip("[( \t\r\n"))
        raise LiteralError("expected a number, then a comma or a closing bracket", start + skipped)
    _check_shape(body.translate(_ONLY_PUNCTUATION), start, type, count, parts)

    if plain and (dtype := optional_dtype(part)) is not None:
        is_float = isinstance(part, AnyFloat)
        values = np.fromstring(body.translate(_NO_BRACKETS), "f8" if is_float else "i8", sep=",")
        if is_float:
            with np.errstate(over="ignore"):
                return values.astype(dtype).tobytes()
        lowest, highest = _integer_bounds(part)
        if lowest <= int(values.min()) and int(values.max()) <= highest:
            return _integer_bytes(values, part)
    return b"".join(_read_word(w[0], start + w.start(), part) for w in _WORDS.finditer(body))


def _check_shape(punctuation: str, start: int, type: DenseType, count: int, parts: int) -> None:
    expected = "(,)" if parts == 2 else ""
    if punctuation == expected:
        return
    _check_count(count, start)
    if (found := (punctuation.count(",") + 1) // parts) != count:
        raise LiteralError(f"the constant has {found} elements, but {type} has {count}", start)
    for length in reversed(type.get_shape()):
        expected = f"[{','.join([expected] * length)}]"
    if punctuation != expected:
        raise LiteralError(f"the brackets of the constant do not match the shape of {type}", start)


def _check_count(count: int, start: int) -> None:
    if count > MAX_ELEMENTS:
        message = f"a constant that is not a splat may have at most 2^31 elements, not {count}"
        raise LiteralError(message, start)


def _read_word(word: str, offset: int, part: AnyDenseElement) -> bytes:
    word = "".join(word.split())
    size = part.compile_time_size
    if word in ("true", "false"):
        if not isinstance(part, IntegerType) or part.bitwidth != 1:
            raise LiteralError(f"'{word}' is not a value of {part}", offset)
        return _integer_bytes(np.array(word == "true", np.uint8), part)
    if isinstance(part, AnyFloat):
        if "0x" not in word:
            return part.pack([part.round(float(word))])
        if word.startswith("-") or int(word, 16).bit_length() > part.bitwidth:
            raise LiteralError(f"{word[:40]} is not a bit pattern of {part}", offset)
        return int(word, 16).to_bytes(size, "little")
    lowest, highest = _integer_bounds(part)
    value = None if "." in word or len(word) > 100 else int(word, 16 if "0x" in word else 10)
    if value is None or not lowest <= value <= highest:
        raise LiteralError(f"{word[:40]} is not a value of {part}", offset)
    return _integer_bytes(np.array(value % 2**64, np.uint64), part)


def _integer_bounds(part: AnyDenseElement) -> tuple[int, int]:
    signedness = part.signedness.data if isinstance(part, IntegerType) else Signedness.SIGNED
    lowest, beyond = signedness.value_range(bit_width(part))
    return lowest, beyond - 1


def _integer_bytes(values: Array, part: AnyDenseElement) -> bytes:
    values = wrap(values, part)
    return (-values.astype(np.int8) if dtype_of(part) == np.bool_ else values).tobytes()
