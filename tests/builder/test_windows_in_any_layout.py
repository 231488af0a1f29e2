"""Convolution and pooling on integers, against sums written out in NumPy."""

from itertools import product

import numpy as np
import pytest
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, TensorType, UnknownLoc, i8, i32
from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint

from quantdialect import Program
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.reductions import Accumulator
from quantdialect.builder.shapes import DYNAMIC
from quantdialect.builder.windows import convolution, pool, window_of

STRIDES, DILATIONS, SPACING, PADDING = (2, 1), (1, 2), (1, 2), [(1, -1), (-1, 2)]
WINDOW = window_of([3, 2], STRIDES, DILATIONS, PADDING, SPACING)


def run(build, arrays, is_dynamic):
    shapes = [array.shape for array in arrays]
    if is_dynamic:
        shapes[0] = [DYNAMIC] * arrays[0].ndim
    block = Block(arg_types=[TensorType(i8, shape) for shape in shapes])
    emit = Emitter(InsertPoint.at_end(block), UnknownLoc())
    end = emit.insert(func.ReturnOp(build(emit, *block.args)))
    module = ModuleOp([func.FuncOp("main", (block.arg_types, end.operand_types), Region(block))])
    module.verify()
    return Program(module)(*arrays)


def laid_out(array, layout, own):
    return array.transpose([own.index(letter) for letter in layout])


def windows_of(image, filler):
    """WINDOW over an NCHW image of 8x6, as an array that is indexed by N, C, H, W and offsets."""
    taps = np.full((*image.shape[:2], 3, 10, 3, 2), filler, np.int64)
    for y, x, i, j in product(*map(range, taps.shape[2:])):
        row, column = 2 * y + i - 1, x + 2 * j + 1
        if 0 <= row < 8 and 0 <= column < 11 and column % 2 == 0:
            taps[:, :, y, x, i, j] = image[:, :, row, column // 2]
    return taps


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize(
    ("layout", "filter_layout", "groups"),
    [("NCHW", "OIHW", 1), ("NHWC", "OHWI", 2), ("NHWC", "IHWO", 4), ("CHWN", "WHIO", 2)],
)
def test_convolution(layout, filter_layout, groups, is_dynamic):
    random = np.random.default_rng(0)
    image = random.integers(0, 256, (2, 4, 8, 6)).astype(np.uint8)
    filter = random.integers(-128, 128, (8, 4 // groups, 3, 2)).astype(np.int8)
    taps = windows_of(image, 200).reshape(2, groups, -1, 3, 10, 3, 2)
    weights = filter.reshape(groups, -1, *filter.shape[1:])
    expected = np.einsum("ngchwij,gocij->ngohw", taps, weights).reshape(2, 8, 3, 10)

    def build(emit, x, w):
        products = Accumulator.products(i32, lhs_is_signed=False)
        return convolution(
            emit, x, w, WINDOW, layout, filter_layout, products, groups=groups, padding_value=200
        )

    arrays = [
        laid_out(image.view(np.int8), layout, "NCHW"),
        laid_out(filter, filter_layout, "OIHW"),
    ]
    actual = run(build, arrays, is_dynamic)
    np.testing.assert_array_equal(actual, laid_out(expected, layout, "NCHW"))


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_pooling(layout):
    image = np.random.default_rng(0).integers(-128, 128, (2, 4, 8, 6)).astype(np.int8)

    def build(emit, x):
        return pool(emit, x, WINDOW, layout, Accumulator.sum(i32), padding_value=-3)

    actual = run(build, [laid_out(image, layout, "NCHW")], is_dynamic=False)
    expected = windows_of(image, -3).sum(axis=(4, 5))
    np.testing.assert_array_equal(actual, laid_out(expected, layout, "NCHW"))
