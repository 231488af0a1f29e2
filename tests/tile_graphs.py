"""Seeded random layers whose sizes meet every edge of a tile, as one ONNX graph of codes."""

import math
from typing import NamedTuple

import numpy as np
from quantized_graphs import QuantizedGraph

_CHANNELS = (1, 2, 3, 4, 5, 7, 8, 9, 12, 16, 17, 20, 32, 36)


class Real(NamedTuple):
    """Dequantized codes, with the channels second."""

    name: str
    shape: tuple
    scale: float
    dtype: type


class TileGraph(QuantizedGraph):
    """Each branch has an input, a layer that sums products, and what may be fused behind it."""

    def __init__(self, seed, kinds):
        super().__init__()
        self.rng, self.stories = np.random.default_rng(seed), []
        for kind in kinds:
            self._branch(kind)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def codes(self, shape, dtype):
        limits = np.iinfo(dtype)
        return self.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def calls(self):
        """Random codes, then only the two extremes, then each extreme alone."""
        feeds = list(self.feeds.values())
        ends = [np.array([np.iinfo(x.dtype).min, np.iinfo(x.dtype).max], x.dtype) for x in feeds]
        pairs = list(zip(feeds, ends, strict=True))
        mixed = [self.rng.choice(end, x.shape) for x, end in pairs]
        return [
            feeds,
            mixed,
            *([np.full_like(x, end[side]) for x, end in pairs] for side in (0, 1)),
        ]

    def _zero_point(self, dtype):
        if dtype == np.int16:
            return dtype(0)
        return dtype(self.pick(np.iinfo(dtype).min, *self.codes(2, dtype)))

    def _input(self, shape, dtype):
        order = [0, *range(2, len(shape)), 1] if self.is_channels_last else [*range(len(shape))]
        codes = self.input(self.codes([shape[axis] for axis in order], dtype))
        codes = self.node("Transpose", codes, perm=np.argsort(order).tolist())
        scale = np.float32(4 / 2 ** np.iinfo(dtype).bits)
        name = self.node("DequantizeLinear", codes, scale, self._zero_point(dtype))
        return Real(name, tuple(shape), scale, dtype)

    def _rounded(self, name, shape, scale, dtype, grid=None):
        self.grid = grid or (np.float32(scale), self._zero_point(dtype))
        self.last = self.node("QuantizeLinear", name, *self.grid)
        return Real(
            self.node("DequantizeLinear", self.last, *self.grid), shape, self.grid[0], dtype
        )

    def _parameters(self, x, shape):
        """Weights and a bias. Some channels are all extremes, and some have all but died."""
        count, depth = shape[0], math.prod(shape[1:])
        kind = self.pick("per channel", "per channel", "per tensor", "unsigned", "odd scales")
        dtype = np.uint8 if kind == "unsigned" and x.dtype != np.int16 else np.int8
        codes = self.codes(shape, dtype)
        if count > 1:
            codes[self.rng.integers(count)] = self.pick(np.iinfo(dtype).min, np.iinfo(dtype).max)
        sizes = () if kind == "per tensor" else self.pick((), count) if dtype == np.uint8 else count
        scales = self.rng.uniform(0.5, 2, sizes) / 128 / math.sqrt(depth)
        if kind == "odd scales":
            scales *= self.rng.choice([1, 1, 1e-6, 1e-10, 64], count)
        scales = np.asarray(scales, np.float32)
        zero_points = self.codes(sizes, dtype) if dtype == np.uint8 else np.zeros(sizes, dtype)
        biases = (self.rng.normal(size=count) / (scales * x.scale)).clip(-(2**30), 2**30)
        self.stories[-1] += f", {kind} weights {shape}"
        return [
            self.node("DequantizeLinear", codes, scales, zero_points, axis=0),
            self.node("DequantizeLinear", biases.astype(np.int32), scales * x.scale, axis=0),
        ]

    def _convolution(self, dtype, groups, each_in, each_out):
        window = self.pick((1, 1), (3, 3), (3, 3), (2, 4), (5, 1), (1, 14), (5, 5))
        strides = self.pick((1, 1), (1, 1), (2, 2), (1, 3))
        dilations = self.pick((1, 1), (1, 1), (1, 1), (2, 2))
        results = self.pick(1, 2, 3, 4), self.pick(1, 2, 4, 5, 6, 7, 13, 20)
        extents = (np.array(window) - 1) * dilations + 1
        sides = self.pick((0, 0), (1, 1), (1, 1), (0, 1))
        before, after = np.outer(sides, (extents - 1) // 2)
        lengths = (np.array(results) - 1) * strides + extents - before - after
        x = self._input([self.pick(1, 1, 1, 2), groups * each_in, *lengths.tolist()], dtype)
        attributes = {"strides": strides, "dilations": dilations, "group": groups}
        attributes["pads"] = [*before.tolist(), *after.tolist()]
        self.stories[-1] += f" {x.shape} {attributes}"
        parameters = self._parameters(x, [groups * each_out, each_in, *window])
        name = self.node("Conv", x.name, *parameters, **attributes)
        return Real(name, (x.shape[0], groups * each_out, *results), x.scale, dtype)

    def convolution(self, dtype):
        return self._convolution(dtype, 1, self.pick(*_CHANNELS), self.pick(*_CHANNELS))

    def grouped(self, dtype):
        return self._convolution(dtype, self.pick(2, 3), self.pick(1, 3, 4), self.pick(2, 4, 5))

    def depthwise(self, dtype):
        return self._convolution(dtype, self.pick(*_CHANNELS[1:]), 1, self.pick(1, 1, 1, 2))

    def dense(self, dtype):
        x = self._input([self.pick(1, 1, 2, 5), self.pick(*_CHANNELS[1:], 64, 100, 335)], dtype)
        count = self.pick(*_CHANNELS, 67)
        self.stories[-1] += f" {x.shape}"
        name = self.node("Gemm", x.name, *self._parameters(x, [count, x.shape[1]]), transB=1)
        return Real(name, (x.shape[0], count), x.scale, dtype)

    def _followed(self, kind, x):
        if kind == "Add":
            name = self.node("Add", x.name, self._input(x.shape, x.dtype).name)
            return self._rounded(name, x.shape, x.scale * 1.3, x.dtype)
        if kind == "Tanh":
            return self._rounded(self.node(kind, x.name), x.shape, x.scale / 3, x.dtype)
        if len(x.shape) < 4:
            return x
        window = x.shape[2:] if kind == "AveragePool" else [2 - size % 2 for size in x.shape[2:]]
        name = self.node(kind, x.name, kernel_shape=window, strides=window)
        shape = (*x.shape[:2], *(np.array(x.shape[2:]) // window).tolist())
        return self._rounded(name, shape, x.scale, x.dtype, self.grid)

    def _branch(self, kind):
        self.is_channels_last = self.pick(True, True, True, False)
        dtype = self.pick(np.int8, np.int8, np.int8, np.uint8, np.int16)
        self.stories.append(f"{kind} of {dtype.__name__}, channels last: {self.is_channels_last}")
        x = getattr(self, kind)(dtype)
        name = self.node("Relu", x.name) if self.pick(False, True) else x.name
        x = self._rounded(name, x.shape, x.scale * self.rng.uniform(0.5, 2), dtype)
        followers = ["Add"], ["Tanh"], ["MaxPool"], ["AveragePool"], ["MaxPool", "AveragePool"]
        for follower in self.pick([], [], [], *followers):
            self.stories[-1] += f", {follower}"
            x = self._followed(follower, x)
        rank = len(x.shape)
        order = [0, *range(2, rank), 1] if self.is_channels_last else [*range(rank)]
        self.output("Transpose", self.last, perm=order)
