"""
The imaginary chip in NumPy, to run an offloaded model on a laptop.

    Program("offloaded.mlir", externals={"npu_conv": npu_conv})
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def npu_conv(input, weights, start, strides, padding, padding_code):
    widths = [(0, 0), *padding.reshape(2, 2), (0, 0)]
    padded = np.pad(input, widths, constant_values=padding_code).astype(np.int32)
    windows = sliding_window_view(padded, weights.shape[1:3], axis=(1, 2))
    return start + np.einsum("nyxihw,ohwi->nyxo", windows[:, :: strides[0], :: strides[1]], weights)
