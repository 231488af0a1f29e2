"""Codes packed into 32-bit words, the first in the most significant bits."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from quantdialect.params.floats import F16, F32, round_to
from quantdialect.params.nudging import check_range
from quantdialect.support.arrays import Array, DType

WORD_BITS = 32


def codes_per_word(num_bits: int) -> int:
    if num_bits not in (2, 4, 8, 16):
        raise ValueError(f"num_bits must be 2, 4, 8 or 16, not {num_bits}")
    return WORD_BITS // num_bits


def check_fits(values: Array, bits: int, role: str) -> None:
    """Checks that the values fit `bits`, as signed or as unsigned integers."""
    for extreme in (int(values.min(initial=0)), int(values.max(initial=0))):
        if not -(1 << (bits - 1)) <= extreme < 1 << bits:
            raise ValueError(f"{role} {extreme} does not fit {bits} bits")


def pack(codes: ArrayLike, num_bits: int = 8) -> Array:
    """Packs the last axis of signed or unsigned codes into uint32 words, padding with zeros."""
    lanes = codes_per_word(num_bits)
    codes = _integers(codes, "codes")
    check_fits(codes, num_bits, "code")
    words = np.zeros((*codes.shape[:-1], -(-codes.shape[-1] // lanes)), np.uint32)
    for lane in range(lanes):
        field = codes[..., lane::lanes].astype(np.uint32) & ((1 << num_bits) - 1)
        words[..., : field.shape[-1]] |= field << (WORD_BITS - num_bits * (lane + 1))
    return words


def unpack(
    words: ArrayLike, num_bits: int = 8, *, is_signed: bool = False, count: int | None = None
) -> Array:
    """The codes in `words`. `count` is the length of the last axis without its padding."""
    lanes = codes_per_word(num_bits)
    check_fits(words := _integers(words, "words"), WORD_BITS, "word")
    words = words.astype(np.uint32)
    held = words.shape[-1] * lanes
    if count is not None and not 0 <= count <= held:
        raise ValueError(f"count {count} is outside the {held} codes that a row holds")
    kind = "i" if is_signed else "u"
    codes = np.empty((*words.shape[:-1], held), f"{kind}{max(num_bits // 8, 1)}")
    for lane in range(lanes):
        at_top: Array = words << (num_bits * lane)
        codes[..., lane::lanes] = at_top.view(f"{kind}4") >> (WORD_BITS - num_bits)
    return codes[..., :count]


class PackedGrid(NamedTuple):
    """The constants of `(code + offset) * scale + min`, and the type of every step."""

    dtype: DType
    offset: int
    scale: float
    min: float


def packed_grid(
    low: float, high: float, num_bits: int, is_signed: bool, result: DType
) -> PackedGrid:
    """XLA's MIN_COMBINED constants, rounded after every step as XLA rounds them."""
    codes_per_word(num_bits)
    check_range(low, high)
    # 65535 overflows f16.
    dtype = F32 if result == F16 and num_bits == 16 else result
    start, end, steps = round_to([low, high, (1 << num_bits) - 1], dtype)
    with np.errstate(all="ignore"):
        scale = float((end - start) / steps)
    if not np.isfinite(scale):
        raise ValueError(f"range [{low:g}, {high:g}] is too wide for {dtype}")
    return PackedGrid(dtype, 1 << (num_bits - 1) if is_signed else 0, scale, float(start))


def _integers(values: ArrayLike, role: str) -> Array:
    array = np.asarray(values)
    if array.dtype.kind not in "iu":
        raise ValueError(f"{role} must be integers, not {array.dtype}")
    if array.ndim == 0:
        raise ValueError(f"{role} must have at least one axis")
    return array
