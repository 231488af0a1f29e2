"""Dense constants as NumPy arrays, and their exact printed form."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, cast

import numpy as np
from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects.builtin import (
    AnyDenseElement,
    AnyFloat,
    Builtin,
    BytesAttr,
    ComplexType,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    RankedStructure,
    TensorType,
    i1,
)
from xdsl.ir import Attribute
from xdsl.printer import Printer

from quantdialect.support.arrays import Array
from quantdialect.support.elements import (
    as_unsigned,
    bit_width,
    dtype_of,
    is_float,
    optional_dtype,
    without_repeats,
    wrap,
)
from quantdialect.support.limits import MAX_EXPANDED_SPLAT
from quantdialect.text.compact import CompactBytes, CompactDense, Nibbles, Splat
from quantdialect.text.floats import format_float

DenseType = RankedStructure[AnyDenseElement]

_MAX_LISTED = 100
_PIECE_ELEMENTS = 1 << 16


def dense_from_bytes(type: DenseType, data: bytes) -> DenseIntOrFPElementsAttr:
    """A constant from the bytes of all its elements, or of one for a splat."""
    count = math.prod(type.get_shape())
    if len(data) != type.element_type.compile_time_size:
        return _dense(type, BytesAttr(data))
    is_small = count <= MAX_EXPANDED_SPLAT
    return _dense(type, BytesAttr(data * count) if is_small else Splat(data, count))


def dense_from_nibbles(
    packed: bytes | memoryview, shape: Sequence[int], element: Attribute
) -> DenseIntOrFPElementsAttr:
    """A tensor of 4-bit elements that stay two to a byte, the first in the low bits."""
    type, count = cast(DenseType, TensorType(element, shape)), math.prod(shape)
    if len(packed) != -(-count // 2):
        raise ValueError(f"{len(packed)} bytes of data do not fit {type}")
    nibbles = Nibbles(packed, count, element)
    return _dense(type, nibbles if count > _MAX_LISTED else BytesAttr(nibbles.data))


def _dense(type: DenseType, data: BytesAttr) -> DenseIntOrFPElementsAttr:
    """The attribute prints exactly under any printer, stock xDSL's too."""
    kind = CompactDense if isinstance(data, CompactBytes) else DenseIntOrFPElementsAttr
    attr = kind(type, data)
    object.__setattr__(attr, "print_without_type", partial(print_dense, type, data))
    return attr


def dense_from_array(values: Array, element: Attribute) -> DenseIntOrFPElementsAttr:
    """A tensor constant. A broadcast scalar stays a splat."""
    type = cast(DenseType, TensorType(element, values.shape))
    if (distinct := without_repeats(values)).size == 1:
        values = distinct
    dtype = dtype_of(element)
    values = values.astype(dtype, copy=False) if is_float(dtype) else wrap(values, element)
    if element == i1:
        values = -values.astype(np.int8)
    return dense_from_bytes(type, values.tobytes())


def dense_to_array(attr: Attribute) -> Array | None:
    """A read-only array of a constant's elements, or None if they are not known."""
    if not isinstance(attr, DenseIntOrFPElementsAttr | DenseResourceAttr):
        return None
    type = cast(DenseType, cast(Any, attr).type)
    element, shape = type.element_type, type.get_shape()
    if (dtype := optional_dtype(element)) is None:
        return None
    if isinstance(attr, DenseIntOrFPElementsAttr):
        data = _held(attr.data)
    elif blob := resource_blob(attr):
        # The first four bytes are the alignment.
        data = bytes.fromhex(blob[10:])
    else:
        return None
    if len(data) not in (dtype.itemsize, math.prod(shape) * dtype.itemsize):
        raise ValueError(f"{len(data)} bytes of data do not fit {type}")
    values = np.frombuffer(data, np.int8 if element == i1 else dtype)
    if not is_float(dtype):
        values = wrap(values, element)
    return np.broadcast_to(values[0] if values.size == 1 else values.reshape(shape), shape)


def dense_rows(attr: Attribute, start: int, stop: int) -> Array | None:
    """A slice of a constant's first axis. Of packed elements, no others are unpacked."""
    dense = cast(DenseIntOrFPElementsAttr, attr)
    if not isinstance(attr, CompactDense) or not isinstance(dense.data, Nibbles):
        values = dense_to_array(dense)
        return None if values is None else values[start:stop]
    _, *row = dense.get_shape()
    values = dense.data.values(start * math.prod(row), stop * math.prod(row))
    return values.view(dtype_of(dense.get_element_type())).reshape(-1, *row)


def _held(data: BytesAttr) -> bytes:
    """All elements, or one for a splat."""
    return bytes(data.held) if isinstance(data, Splat) else data.data


def resource_blob(attr: DenseResourceAttr) -> str | None:
    """The hex text of a resource, from the file that it was read with."""
    key = attr.resource_handle.data
    if (blobs := getattr(attr, "blobs", None)) is not None:
        return blobs.get(key)
    stock = Builtin.get_interface(OpAsmDialectInterface)
    return stock.lookup(key) if stock else None


def part_type(element: Attribute) -> tuple[AnyDenseElement, int]:
    """The scalar type in an element, and how many of them it has."""
    if isinstance(element, ComplexType):
        return cast(ComplexType, element).element_type, 2
    return cast(AnyDenseElement, element), 1


def print_dense(type: DenseType, data: BytesAttr, printer: Printer) -> None:
    printer.print_string("dense<")
    for piece in _literal(type, data):
        printer.print_string(piece)
    printer.print_string(">")


def _literal(type: DenseType, attr: BytesAttr) -> Iterable[str]:
    part, parts = part_type(type.element_type)
    size = type.element_type.compile_time_size
    shape = type.get_shape()
    first = next(_pieces(attr, size), b"")
    if not first:
        return []
    if all(piece.count(first[:size]) * size == len(piece) for piece in _pieces(attr, size)):
        attr, shape = BytesAttr(first[:size]), ()
    # i1 is always listed: MLIR's versions disagree on whether its hex form is bit-packed.
    listed = part == i1 or math.prod(shape) <= _MAX_LISTED
    words = _words(part, attr.data) if listed else None
    if words is None:
        return chain(['"0x'], (_hex(part, piece) for piece in _pieces(attr, size)), ['"'])
    if parts == 2:
        words = [f"({real},{imag})" for real, imag in zip(words[::2], words[1::2], strict=True)]
    for length in reversed(shape):
        words = [f"[{', '.join(words[i : i + length])}]" for i in range(0, len(words), length)]
    return words


def _pieces(attr: BytesAttr, size: int) -> Iterator[bytes]:
    """The bytes in runs of whole elements, so that printing copies little at a time."""
    if isinstance(attr, Nibbles):
        starts = range(0, attr.count, _PIECE_ELEMENTS)
        return (attr.values(start, start + _PIECE_ELEMENTS).tobytes() for start in starts)
    data, step = _held(attr), _PIECE_ELEMENTS * size
    return (data[start : start + step] for start in range(0, len(data), step))


def _words(part: AnyDenseElement, data: bytes) -> list[str] | None:
    """Decimal literals, or None if one needs hex, which stock xDSL would read as an integer."""
    if part == i1:
        return ["true" if byte & 1 else "false" for byte in data]
    if not isinstance(part, AnyFloat):
        return [str(value) for value in wrap(np.frombuffer(data, dtype_of(part)), part).tolist()]
    values = list(part.iter_unpack(data))
    if not all(map(math.isfinite, values)):
        return None
    return [format_float(value, part) or f"{value:.1f}" for value in values]


def _hex(part: AnyDenseElement, data: bytes) -> str:
    """Spells elements in hex. MLIR keeps an integer zero-extended in the fewest whole bytes."""
    bits, size = bit_width(part), part.compile_time_size
    if not isinstance(part, AnyFloat) and bits != size * 8:
        unsigned = as_unsigned(np.frombuffer(data, f"i{size}"), bits)
        data = unsigned.view(np.uint8).reshape(-1, size)[:, : -(-bits // 8)].tobytes()
    return data.hex().upper()
