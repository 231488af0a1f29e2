"""
Seeded small ONNX graphs, rich in axes of size 1 and dynamic axes.

Every value is a small whole number and every quantizer divides by an odd one, so no sum rounds
and no quotient is a tie. Any correct engine then gives the same bits, fused or not.
"""

import random

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as errors

_SIZES = (1, 1, 1, 2, 2, 3, 4, 5, 7, 8, 9, 16, 17)
_CHANNELS = (1, 1, 2, 3, 4, 8, 16, 17, 33, 64)
_REFUSALS = (errors.Fail, errors.InvalidArgument, errors.RuntimeException, errors.NotImplemented)


class RandomGraph:
    """`feeds` has two inputs, which differ in every dynamic size, and `expected` their results."""

    def __init__(self, seed, is_quantized, is_dynamic):
        self.random, self.arrays = random.Random(seed), np.random.default_rng(seed)
        self.is_quantized, self.nodes, self.constants = is_quantized, [], []
        rank = self.random.choice((2, 3, 3, 4, 4, 4))
        shape = [self.random.choice(_CHANNELS if axis == 1 else _SIZES) for axis in range(rank)]
        shape[0] = self.random.choice((1, 1, 2, 3))
        odds = [0.7, 0.1, 0.3, 0.3] if is_dynamic else [0] * 4
        dynamic = [self.random.random() < chance for chance in odds[:rank]]
        other = [n + self.random.randint(1, 4) * d for n, d in zip(shape, dynamic, strict=True)]
        self.declared = [f"d{a}" if dynamic[a] else size for a, size in enumerate(shape)]
        self.feeds = self.expected = [self._whole(sizes, 9) for sizes in (shape, other)]
        self.last = self._requantized("x", 1) if is_quantized else "x"
        for _ in range(self.random.randint(1, 3)):
            while not self._grow():
                pass

    def model(self):
        graph = helper.make_graph(
            self.nodes,
            "random",
            [helper.make_tensor_value_info("x", 1, self.declared)],
            [helper.make_tensor_value_info(self.last, 1, None)],
            self.constants,
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)

    def __str__(self):
        shapes = {constant.name: constant.dims for constant in self.constants if constant.dims}
        nodes = [helper.printable_node(node) for node in self.nodes]
        return "\n".join(
            [f"x: {self.declared}, {[x.shape for x in self.feeds]}", *nodes, str(shapes)]
        )

    def _grow(self):
        """Adds a layer, unless ONNX Runtime refuses it for either input."""
        before = len(self.nodes), len(self.constants), self.last
        layer = self.random.choice(_LAYERS)
        shape = self.expected[0].shape
        if len(shape) >= _LEAST_RANK.get(layer, 1):
            self.last = layer(self, self.last, shape)
            if self.is_quantized:
                self.last = self._requantized(self.last, self.random.choice((1, 3, 7, 21)))
            results = self._run()
            if results and all(0 < y.size < 1 << 16 and np.abs(y).max() < 1 << 13 for y in results):
                self.expected = results
                return True
        del self.nodes[before[0] :], self.constants[before[1] :]
        self.last = before[2]
        return False

    def _run(self):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        try:
            session = onnxruntime.InferenceSession(self.model().SerializeToString(), options)
            return [session.run(None, {"x": x})[0] for x in self.feeds]
        except _REFUSALS:
            return None

    def _whole(self, shape, limit, dtype=np.float32):
        return self.arrays.integers(-limit, limit + 1, shape).astype(dtype)

    def _node(self, op, *inputs, **attributes):
        self.nodes.append(helper.make_node(op, inputs, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def _constant(self, values):
        self.constants.append(
            numpy_helper.from_array(np.asarray(values), f"c{len(self.constants)}")
        )
        return self.constants[-1].name

    def _requantized(self, x, scale):
        zero = self.random.choice((np.int8(0), np.int8(-5), np.uint8(128), np.uint8(100)))
        zero_point = self._constant(zero)
        codes = self._node("QuantizeLinear", x, self._constant(np.float32(scale)), zero_point)
        return self._node("DequantizeLinear", codes, self._constant(np.float32(1)), zero_point)

    def _weights(self, shape):
        if not self.is_quantized:
            return self._constant(self._whole(shape, 2))
        codes = self._constant(self._whole(shape, 3, np.int8))
        return self._node("DequantizeLinear", codes, self._constant(np.float32(1)))

    def _window(self, shape):
        """Often one that fits only once, and leaves some of the input unread."""
        choose, spatial = self.random.choice, shape[2:]
        kernel = [choose((1, 2, 3, 3, min(size, 5), max(min(size, 5) - 1, 1))) for size in spatial]
        return {
            "kernel_shape": kernel,
            "strides": [choose((1, 1, 2, 2, 3)) for _ in spatial],
            "dilations": [choose((1, 1, 1, 2)) for _ in spatial],
            "pads": [choose((0, size // 2)) for size in kernel * 2],
        }

    def _conv(self, x, shape):
        window = self._window(shape)
        groups = self.random.choice((1, 1, 1, shape[1], 2 - shape[1] % 2))
        outputs = groups * self.random.choice(_CHANNELS if groups == 1 else (1, 1, 2))
        weights = self._weights([outputs, shape[1] // groups, *window["kernel_shape"]])
        return self._node("Conv", x, weights, group=groups, **window)

    def _conv_transpose(self, x, shape):
        window = self._window(shape)
        weights = self._weights([shape[1], self.random.choice(_SIZES), *window["kernel_shape"]])
        return self._node("ConvTranspose", x, weights, **window)

    def _max_pool(self, x, shape):
        window = self._window(shape)
        # Windows that see no input have no agreed maximum.
        for axis, size in enumerate(shape[2:]):
            if window["kernel_shape"][axis] > size or any(window["pads"]):
                window["dilations"][axis] = 1
                window["kernel_shape"][axis] = min(window["kernel_shape"][axis], size)
        if any(2 * k - 1 > n for k, n in zip(window["kernel_shape"], shape[2:], strict=True)):
            del window["dilations"]
        return self._node("MaxPool", x, **window)

    def _matmul(self, x, shape):
        return self._node("MatMul", x, self._weights([shape[-1], self.random.choice(_CHANNELS)]))

    def _gram(self, x, shape):
        order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        return self._node("MatMul", x, self._node("Transpose", x, perm=order))

    def _elementwise(self, x, shape):
        sizes = [
            self.random.choice((1, size)) for size in shape[self.random.randint(0, len(shape)) :]
        ]
        return self._node(self.random.choice(("Add", "Sub", "Mul", "Max")), x, self._weights(sizes))

    def _mask(self, x, shape):
        sizes = [self.random.choice((1, size)) for size in shape]
        mask = self._node(
            "Greater", *self.random.choice(([x], [self._weights(sizes)])), self._weights([])
        )
        return self._node("Where", mask, x, self._weights([]))

    def _residual(self, x, shape):
        return self._node("Add", x, self._node("Relu", x))

    def _reduce(self, x, shape):
        axes = self.random.sample(range(len(shape)), self.random.randint(1, len(shape) - 1))
        op, keep = self.random.choice(("ReduceSum", "ReduceMax")), self.random.randint(0, 1)
        return self._node(op, x, self._constant(axes), keepdims=keep)

    def _centre(self, x, shape):
        axes = self._constant([self.random.randrange(len(shape))])
        return self._node("Sub", x, self._node("ReduceMax", x, axes))

    def _transpose(self, x, shape):
        return self._node("Transpose", x, perm=self.random.sample(range(len(shape)), len(shape)))

    def _flatten(self, x, shape):
        return self._node("Flatten", x, axis=self.random.randint(0, len(shape)))

    def _concat(self, x, shape):
        return self._node(
            "Concat", x, self._node("Relu", x), axis=self.random.randrange(len(shape))
        )

    def _slice(self, x, shape):
        axis, step = self.random.randrange(len(shape)), self.random.choice((1, 1, 2, 3, -1))
        bounds = [self.random.randrange(shape[axis]), 99 if step > 0 else -99, axis, step]
        return self._node("Slice", x, *(self._constant([number]) for number in bounds))

    def _pad(self, x, shape):
        pads = [self.random.choice((0, 0, 1, 2)) for _ in shape * 2]
        return self._node("Pad", x, self._constant(pads))

    def _gather(self, x, shape):
        axis = self.random.randrange(len(shape))
        indices = self.arrays.integers(0, shape[axis], self.random.choice((1, 3)))
        return self._node("Gather", x, self._constant(indices), axis=axis)


_G = RandomGraph
_LAYERS = (
    *[_G._conv] * 5,
    *[_G._matmul, _G._max_pool, _G._reduce] * 2,
    *(_G._conv_transpose, _G._gram, _G._elementwise, _G._residual, _G._centre, _G._transpose),
    *(_G._flatten, _G._concat, _G._slice, _G._pad, _G._gather, _G._mask),
)
_LEAST_RANK = {_G._conv: 3, _G._conv_transpose: 3, _G._max_pool: 3, _G._gram: 2, _G._reduce: 2}
