"""4-bit codes, two to a byte with the first in the low bits, as ONNX and TFLite store them."""

import numpy as np

from quantdialect.support.arrays import Array


def unpack_lanes(packed: Array, bits: int) -> Array:
    """Splits each byte along the last axis into unsigned codes of 2, 4 or 8 bits, lowest first."""
    lanes = 8 // bits
    codes = np.empty((*packed.shape[:-1], lanes * packed.shape[-1]), np.uint8)
    for lane in range(lanes):
        shifted = packed >> (lane * bits) if lane else packed
        codes[..., lane::lanes] = shifted if lane == lanes - 1 else shifted & ((1 << bits) - 1)
    return codes


def unpack_nibbles(packed: Array, start: int, stop: int) -> Array:
    """Unpacks the codes from `start` to `stop` along the last axis, as unsigned."""
    codes = unpack_lanes(packed[..., start // 2 : -(-stop // 2)], 4)
    return codes[..., start % 2 : start % 2 + stop - start]


def pack_nibbles(codes: Array) -> Array:
    """The low four bits of each byte, in row-major order. An odd count is filled with a zero."""
    flat = codes.reshape(-1).view(np.uint8)
    packed = flat[0::2] & 15
    packed[: flat.size // 2] |= flat[1::2] << 4
    return packed
