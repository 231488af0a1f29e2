"""Between the arrays that users hold and the arrays that the engines hold."""

from typing import Any

import numpy as np
from xdsl.dialects.builtin import AnyFloat, f16, f32, f64
from xdsl.ir import Attribute

from quantdialect.builder.shapes import element_of, is_unranked, merge_shapes, shape_of
from quantdialect.support.arrays import Array
from quantdialect.support.elements import as_unsigned, bit_width, dtype_of, wrap


def travels_as_f32(element: Attribute) -> bool:
    """Whether callers hold such elements in f32, since NumPy's files lack the type."""
    return isinstance(element, AnyFloat) and element not in (f16, f32, f64)


def to_engine(given: Any, type: Attribute, is_signed: bool | None = None) -> Array:
    """
    Converts an argument. Raises ValueError, saying what `given` has that does not fit `type`.
    Integers may be of either signedness, unless `is_signed` says which.
    """
    element = element_of(type)
    dtype, array = dtype_of(element), np.asarray(given)
    if not is_unranked(type) and merge_shapes(shape_of(type), array.shape) is None:
        raise ValueError(f"has shape {list(array.shape)}")
    # Python's own numbers have no width of their own, so they take the argument's.
    is_untyped = not isinstance(given, np.ndarray | np.generic)
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if isinstance(element, AnyFloat):
        is_carrier = travels_as_f32(element) and array.dtype == np.float32
        if array.dtype == dtype or is_carrier or (is_untyped and array.dtype.kind in "fiu"):
            with np.errstate(all="ignore"):
                return array.astype(dtype, copy=False)
    elif array.dtype == dtype == np.bool_:
        return array
    elif array.dtype.kind in "iu" and (is_untyped or array.itemsize == dtype.itemsize):
        bits = bit_width(element)
        is_other_sign = is_signed is not None and is_signed != (array.dtype.kind == "i")
        if is_other_sign and not is_untyped:
            raise ValueError(f"has dtype {array.dtype}")
        if array.itemsize * 8 == bits and array.itemsize == dtype.itemsize and not is_other_sign:
            return array.view(dtype)
        lowest = 0 if is_signed is False else -(1 << (bits - 1))
        for extreme in (int(array.min(initial=0)), int(array.max(initial=0))):
            if not lowest <= extreme < 1 << (bits - 1 if is_signed else bits):
                raise ValueError(f"has the value {extreme}")
        return np.asarray(wrap(array, element))
    raise ValueError(f"has dtype {array.dtype}")


def from_engine(array: Array, element: Attribute, is_unsigned: bool) -> Array:
    if travels_as_f32(element):
        return array.astype(np.float32)
    if is_unsigned:
        return np.asarray(as_unsigned(array, bit_width(element)))
    return array
