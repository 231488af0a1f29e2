"""The rules that every sample must keep."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager

import numpy as np
from xdsl.dialects.builtin import AnyFloat

from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import QuantError
from quantdialect.support.elements import dtype_of, is_float


@contextmanager
def blame_sample(number: int) -> Generator[None]:
    try:
        yield
    except QuantError as error:
        raise QuantError(f"sample {number}: {error.message}", error.where) from None


def check_finite(arrays: Sequence[Array], role: str) -> None:
    for number, array in enumerate(arrays):
        if is_float(array.dtype) and not (is_finite := np.isfinite(array)).all():
            place = np.unravel_index(np.argmin(is_finite), array.shape)
            value = "NaN" if np.isnan(array[place]) else "an infinity"
            raise QuantError(f"{role} {number} has {value} at {[int(index) for index in place]}")


def narrowed(array: Array, element: AnyFloat, input: int) -> Array:
    """Rounds to the float type of an input, but never to an infinity."""
    with np.errstate(over="ignore"):
        rounded = array.astype(dtype_of(element), copy=False)
    if (lost := np.isfinite(array) & ~np.isfinite(rounded)).any():
        raise QuantError(f"input {input} has {array[lost][0]:g}, which {element} cannot hold")
    return rounded
