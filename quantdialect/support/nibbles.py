"""4-bit codes, two to a byte with the first in the low bits, as ONNX and TFLite store them."""

import numpy as np

from quantdialect.support.elements import Array


def unpack_nibbles(packed: Array, start: int, stop: int) -> Array:
    """The codes from `start` to `stop` along the last axis, unsigned."""
    pairs = packed[..., start // 2 : -(-stop // 2)]
    codes = np.empty((*pairs.shape[:-1], 2 * pairs.shape[-1]), np.uint8)
    codes[..., 0::2] = pairs & 15
    codes[..., 1::2] = pairs >> 4
    return codes[..., start % 2 : start % 2 + stop - start]


def pack_nibbles(codes: Array) -> Array:
    """The low four bits of each byte, in row-major order. An odd count is filled with a zero."""
    flat = codes.reshape(-1).view(np.uint8)
    packed = flat[0::2] & 15
    packed[: flat.size // 2] |= flat[1::2] << 4
    return packed
