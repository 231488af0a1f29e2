"""Dense constants as NumPy arrays, and their exact printed form."""

import math
from functools import partial
from itertools import chain, repeat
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

from quantdialect.support.elements import (
    Array,
    as_unsigned,
    bit_width,
    dtype_of,
    is_float,
    optional_dtype,
    without_repeats,
    wrap,
)
from quantdialect.support.limits import MAX_EXPANDED_SPLAT
from quantdialect.text.floats import format_float

DenseType = RankedStructure[AnyDenseElement]

_MAX_LISTED = 100


def dense_from_bytes(type: DenseType, data: bytes) -> DenseIntOrFPElementsAttr:
    """
    A constant from the bytes of all its elements, or of one for a splat.

    The attribute prints exactly under any printer, stock xDSL's too. xDSL's constraints refuse
    subclasses, so the methods are replaced on the instance.
    """
    count = math.prod(type.get_shape())
    element = type.element_type
    is_splat = len(data) == element.compile_time_size
    if is_splat and count <= MAX_EXPANDED_SPLAT:
        data *= count
    attr = DenseIntOrFPElementsAttr(type, BytesAttr(data))
    object.__setattr__(attr, "print_without_type", partial(print_dense, type, data))
    if is_splat and count > MAX_EXPANDED_SPLAT:
        value = element.unpack(data, 1)
        object.__setattr__(attr, "get_values", lambda: value * count)
        object.__setattr__(attr, "iter_values", lambda: chain.from_iterable(repeat(value, count)))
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
        data = attr.data.data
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


def print_dense(type: DenseType, data: bytes, printer: Printer) -> None:
    printer.print_string("dense<")
    if data:
        for piece in _literal(type, data):
            printer.print_string(piece)
    printer.print_string(">")


def _literal(type: DenseType, data: bytes) -> list[str]:
    part, parts = part_type(type.element_type)
    size = type.element_type.compile_time_size
    shape = type.get_shape()
    if data[:size] == data[-size:] and data == data[:size] * (len(data) // size):
        data, shape = data[:size], ()
    # i1 is always listed: MLIR's versions disagree on whether its hex form is bit-packed.
    listed = part == i1 or len(data) <= _MAX_LISTED * size
    words = _words(part, data) if listed else None
    if words is None:
        return ['"0x', _hex(part, data), '"']
    if parts == 2:
        words = [f"({real},{imag})" for real, imag in zip(words[::2], words[1::2], strict=True)]
    for length in reversed(shape):
        words = [f"[{', '.join(words[i : i + length])}]" for i in range(0, len(words), length)]
    return words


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
    """MLIR keeps an integer zero-extended in the fewest whole bytes."""
    bits, size = bit_width(part), part.compile_time_size
    if not isinstance(part, AnyFloat) and bits != size * 8:
        unsigned = as_unsigned(np.frombuffer(data, f"i{size}"), bits)
        data = unsigned.view(np.uint8).reshape(-1, size)[:, : -(-bits // 8)].tobytes()
    return data.hex().upper()
