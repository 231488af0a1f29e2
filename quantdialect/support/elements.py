"""How the elements of MLIR's types are held in NumPy."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import TypeGuard, cast

import numpy as np
from xdsl.dialects import builtin
from xdsl.dialects.builtin import AnyFloat, DenseArrayBase, IndexType, IntegerType, Signedness
from xdsl.ir import Attribute

from quantdialect.support.arrays import Array, DType

_FLOAT_NAMES: dict[AnyFloat, str] = {
    builtin.f16: "float16",
    builtin.f32: "float32",
    builtin.f64: "float64",
    builtin.bf16: "bfloat16",
    builtin.f8E4M3FN: "float8_e4m3fn",
    builtin.f8E5M2: "float8_e5m2",
    builtin.f8E4M3: "float8_e4m3",
    builtin.f8E3M4: "float8_e3m4",
    builtin.f8E4M3FNUZ: "float8_e4m3fnuz",
    builtin.f8E5M2FNUZ: "float8_e5m2fnuz",
    builtin.f8E4M3B11FNUZ: "float8_e4m3b11fnuz",
    builtin.f8E8M0FNU: "float8_e8m0fnu",
    builtin.f6E2M3FN: "float6_e2m3fn",
    builtin.f6E3M2FN: "float6_e3m2fn",
    builtin.f4E2M1FN: "float4_e2m1fn",
}
_FLOAT_TYPES = {name: type for type, name in _FLOAT_NAMES.items()}


def is_integer(type: Attribute) -> TypeGuard[IntegerType]:
    return isinstance(type, IntegerType)


def integers_of(attr: DenseArrayBase) -> tuple[int, ...]:
    return cast(DenseArrayBase[IntegerType], attr).get_values()


def container_bits(bits: int) -> int:
    """The width of the smallest machine integer with at least `bits` bits."""
    return max(8, 1 << (bits - 1).bit_length())


@cache
def optional_dtype(element: Attribute) -> DType | None:
    """Signless integers are held sign-extended in a machine integer, and i1 as bool."""
    if isinstance(element, IndexType):
        return np.dtype(np.int64)
    if element == builtin.i1:
        return np.dtype(np.bool_)
    if is_integer(element) and 0 < element.bitwidth <= 64:
        kind = "u" if element.signedness.data == Signedness.UNSIGNED else "i"
        return np.dtype(f"{kind}{container_bits(element.bitwidth) // 8}")
    if not isinstance(element, AnyFloat) or (name := _FLOAT_NAMES.get(element)) is None:
        return None
    # Importing ml_dtypes takes longer than most runs do, so it waits for a type that needs it.
    return np.dtype(getattr(np if hasattr(np, name) else import_module("ml_dtypes"), name))


def dtype_of(element: Attribute) -> DType:
    if (dtype := optional_dtype(element)) is None:
        raise ValueError(f"there is no arithmetic for {element}")
    return dtype


def is_float(dtype: DType) -> bool:
    return dtype.type.__name__ in _FLOAT_TYPES


def float_type_of(dtype: DType) -> AnyFloat:
    return _FLOAT_TYPES[dtype.type.__name__]


def bit_width(element: Attribute) -> int:
    return element.bitwidth if isinstance(element, builtin.FixedBitwidthType) else 64


def wrap(values: Array, element: Attribute) -> Array:
    """The low bits of integers, as the values of `element` are held."""
    dtype = dtype_of(element)
    if dtype == np.bool_:
        return values if values.dtype == np.bool_ else (values & 1).astype(np.bool_)
    values = values.astype(dtype, copy=False)
    spare = dtype.itemsize * 8 - bit_width(element)
    return (values << spare) >> spare if spare else values


def as_unsigned(values: Array, bits: int) -> Array:
    """Sign-extended integers of a given width, read as unsigned."""
    unsigned: Array = values.view(f"u{values.itemsize}")
    return unsigned if bits == values.itemsize * 8 else unsigned & ((1 << bits) - 1)


def as_signed(values: Array) -> Array:
    """Integers read as signed, where a true i1 is -1."""
    return -values.astype(np.int8) if values.dtype == np.bool_ else values


def without_repeats(values: Array) -> Array:
    """A view that has size 1 along every axis that is only broadcast."""
    return values[(*(slice(0, 1 if step == 0 else None) for step in values.strides), ...)]


def without_offset(values: Array, offset: Array) -> Array:
    """Subtracts `offset` in few bits, since the integers may be a model's weights."""
    if not offset.any():
        return values
    reach = (1 << 8 * values.itemsize) + int(np.abs(offset).max())
    wide = np.int16 if reach < 2**15 else np.int32 if reach < 2**31 else np.int64
    difference = np.subtract(without_repeats(values), offset, dtype=wide, casting="unsafe")
    return np.broadcast_to(difference, np.broadcast_shapes(values.shape, offset.shape))


def largest_absolute_sum(values: Array, axes: Sequence[int]) -> int:
    """Finds the largest sum of magnitudes along `axes`, without a whole copy of the integers."""
    longest = int(np.argmax(values.shape))
    parts = np.array_split(values, min(values.shape[longest], 8) or 1, longest)
    sums = [np.abs(part).view(f"u{part.itemsize}").sum(tuple(axes), np.uint64) for part in parts]
    return int(np.max(np.sum(sums, 0)) if longest in axes else max(map(np.max, sums)))


def compact(values: Array) -> Array:
    """The same array with size 1 along every axis on which it does not vary."""
    values = without_repeats(np.asarray(values))
    long_axes = [axis for axis, size in enumerate(values.shape) if size > 1]
    if len(long_axes) == 1 and values.size and values.flat[0] != values.flat[-1]:
        return values
    for axis in long_axes:
        first = values.take([0], axis)
        values = first if (values == first).all() else values
    return values
