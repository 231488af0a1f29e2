"""Constant arrays as C text."""

from collections.abc import Iterator

import numpy as np

from quantdialect.backends.c.expressions import c_type, spell
from quantdialect.backends.c.firmware.options import IN_WEIGHTS
from quantdialect.backends.c.memory import ConstantBuffer
from quantdialect.support.arrays import Array

_WIDTH = 100
_ROWS_AT_ONCE = 1024
_LONGEST_FLOAT = {4: len("-1.2345678e-10f"), 8: len("-1.2345678901234567e-100")}


def array_definition(name: str, constant: ConstantBuffer, place: str = IN_WEIGHTS) -> Iterator[str]:
    """Spells a constant in pieces, since text takes far more memory than its array."""
    values, dtype = constant.values, constant.dtype
    yield f"{place} static const {c_type(dtype)} {name}[{constant.size}] = {{\n".lstrip()
    if dtype.kind == "f":
        longest = _LONGEST_FLOAT[dtype.itemsize]
    else:
        longest = max(len(spell(end, dtype)) for end in constant.bounds)
    length = _WIDTH // (longest + 2)
    for start in range(0, values.size, length * _ROWS_AT_ONCE):
        words = _words(values[start : start + length * _ROWS_AT_ONCE])
        rows = (words[first : first + length] for first in range(0, len(words), length))
        yield "".join(f"  {', '.join(row)},\n" for row in rows)
    yield "};"


def _words(values: Array) -> list[str]:
    """What `spell` gives for each, with quicker ways for what most of a model is."""
    if values.dtype.itemsize < 4 or (values.dtype == np.int32 and values.min() > -(2**31)):
        return list(map(str, values.tolist()))
    if values.dtype == np.float32 and np.isfinite(values).all():
        return [f"{value!s}f" for value in values]
    return [spell(number, values.dtype) for number in values.tolist()]
