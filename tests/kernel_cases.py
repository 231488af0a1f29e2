"""Integer layers in one function, each with the result that plain NumPy gives."""

import ctypes
import itertools
import mmap
import re

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerType, ModuleOp, TensorType, UnknownLoc, f32, i32
from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint

import quantdialect
from quantdialect.backends.iree import input as iree_input
from quantdialect.backends.iree.kernels.processors import PROCESSORS
from quantdialect.backends.iree.target import find_target
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.matmul import matmul
from quantdialect.builder.reductions import Accumulator
from quantdialect.builder.windows import convolution, window_of


def element_for(array):
    return f32 if array.dtype == np.float32 else IntegerType(8 * array.itemsize)


def runnable(name):
    """With the real instructions where this machine has them."""
    return PROCESSORS[name] if name in find_target().features else PROCESSORS[name].portable()


def kinds_in(text):
    """The kind of each kernel that is dispatched, or called in a chain."""
    return re.findall(r"(?:::|call )@kernel_\d+_(?:chain_\d+_)?(?!chain)([a-z]+)", text)


def fenced(array, at_end):
    """A copy that touches a page which may not be read."""
    page, size = mmap.PAGESIZE, array.nbytes + -array.nbytes % mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for offset in (0, page + size):
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + offset), page, 0)
    start = page + (size - array.nbytes) * at_end
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def convolved(image, taps, strides, dilations, padding, groups, zero):
    """NHWC by OHWI, in 64 bits."""
    image = np.pad(image.astype(np.int64), [(0, 0), *padding, (0, 0)], constant_values=zero)
    sizes = [
        (length - (size - 1) * dilation - 1) // stride + 1
        for length, size, stride, dilation in zip(
            image.shape[1:3], taps.shape[1:3], strides, dilations, strict=True
        )
    ]
    taps = taps.astype(np.int64).reshape(groups, -1, *taps.shape[1:])
    total = 0
    for y, x in itertools.product(*map(range, taps.shape[2:4])):
        part = image[:, y * dilations[0] :: strides[0], x * dilations[1] :: strides[1]]
        part = part[:, : sizes[0], : sizes[1]].reshape(len(image), *sizes, groups, -1)
        total = total + np.einsum("nhwgi,goi->nhwgo", part, taps[:, :, y, x])
    return total.reshape(len(image), *sizes, -1)


class Layers:
    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.block = Block()
        self.emit = Emitter(InsertPoint.at_end(self.block), UnknownLoc())
        self.inputs, self.results, self.expected, self.names = [], [], [], []

    def codes(self, dtype, *shape):
        limits = np.iinfo(dtype)
        return self.random.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def argument(self, array):
        self.inputs.append(array)
        type = TensorType(element_for(array), array.shape)
        return self.block.insert_arg(type, len(self.block.args))

    def constant(self, array, element=None):
        return self.emit.tensor_constant(array, element or element_for(array))

    def expect(self, name, value, expected=None):
        self.names.append(name)
        self.results.append(value)
        self.expected.append(expected)

    def matmul(self, x, weights, element=None):
        signs = (array.dtype.kind == "i" for array in (x, weights))
        operands = self.argument(x), self.constant(weights, element)
        total = matmul(self.emit, *operands, Accumulator.products(i32, *signs))
        expected = x.astype(np.int64) @ weights.astype(np.int64)
        self.expect(f"{x.shape} @ {weights.shape}", total, expected.astype(np.int32))

    def convolution(
        self, image, taps, strides=(1, 1), dilations=(1, 1), padding=((0, 0), (0, 0)), layout="NHWC"
    ):
        order = ["NHWC".index(letter) for letter in layout]
        groups, zero = image.shape[-1] // taps.shape[-1], int(image.flat[0])
        total = convolution(
            self.emit,
            self.argument(np.ascontiguousarray(image.transpose(order))),
            self.constant(taps),
            window_of(taps.shape[1:3], strides, dilations, padding),
            layout,
            "OHWI",
            Accumulator.products(i32, *(array.dtype.kind == "i" for array in (image, taps))),
            groups=groups,
            padding_value=zero,
        )
        expected = convolved(image, taps, strides, dilations, padding, groups, zero)
        name = f"{image.shape} by {taps.shape}, {strides} {dilations} {padding} {layout}"
        self.expect(name, total, expected.astype(np.int32).transpose(order))

    def random_convolution(self):
        def choose(*options):
            return options[self.random.integers(len(options))]

        groups = choose(1, 1, 1, 2, 7, 17, 40)
        inputs = choose(1, 2, 3, 5, 16, 18, 33) if groups < 7 else choose(1, 1, 1, 4)
        outputs = choose(1, 2, 5, 8, 17, 33, 70) if groups < 7 else choose(1, 1, 2, 4)
        window, strides, dilations = (
            [choose(*options) for _ in "HW"]
            for options in [(1, 2, 3, 3, 5), (1, 1, 2, 3), (1, 1, 2)]
        )
        padding = self.random.integers(0, 3, (2, 2)).tolist()
        sizes = [
            max(1, (size - 1) * dilation + choose(1, 2, 7, 12) - sum(around))
            for size, dilation, around in zip(window, dilations, padding, strict=True)
        ]
        image = self.codes(choose("u1", "i1", "i1", "i2"), choose(1, 1, 2), *sizes, groups * inputs)
        # The first code pads, and kernels skip a padding that they read as 0.
        image.flat[0] = choose(image.flat[0], 0, np.iinfo(image.dtype).min)
        taps = self.codes(choose("i1", "i1", "i1", "u1"), groups * outputs, *window, inputs)
        self.convolution(image, taps, strides, dilations, padding, choose("NHWC", "NCHW"))

    def module(self):
        self.emit.insert(func.ReturnOp(*self.results))
        types = self.block.arg_types, [result.type for result in self.results]
        return ModuleOp([func.FuncOp("main", types, Region(self.block))])

    def check(self, monkeypatch, processor, threads=1):
        """Results without an expectation must be the NumPy engine's. Gives the kinds of kernel."""
        module, use_kernels = self.module(), iree_input.use_kernels

        def watched(lowered, processor):
            use_kernels(lowered, processor)
            self.text = quantdialect.print_module(lowered)
            self.dispatched = kinds_in(self.text)

        monkeypatch.setattr(iree_input, "processor_with", lambda features: processor)
        monkeypatch.setattr(iree_input, "use_kernels", watched)
        results = quantdialect.Program(module, engine="iree", threads=threads).run(self.inputs)
        expected = self.expected
        if any(array is None for array in expected):
            expected = quantdialect.Program(module).run(self.inputs)
        for name, result, array in zip(self.names, results, expected, strict=True):
            np.testing.assert_array_equal(result, array, name, strict=True)
        return set(self.dispatched)
