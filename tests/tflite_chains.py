"""Seeded .tflite models in which each layer reads the one before, so that memory is reused."""

import math

import numpy as np
from tflite_cases import SAME, VALID, Cases
from tflite_models import Tensor, constant


class Chain(Cases):
    """Each method adds a layer, with random sizes unless they are given, and gives the model."""

    def __init__(self, seed, shape, dtype=np.int8):
        super().__init__(seed, dtype)
        self.x = self.random(shape)
        self.earlier = [self.x]

    def then(self, kind, operands, result, **options):
        self.x = self.op(kind, [self.x, *operands], result, **options)
        self.earlier.append(self.x)
        return self

    def _slid(self, size, stride, padding):
        size = size or self.pick(1, 2, 3, 3)
        stride = stride or self.pick(1, 1, 2)
        lengths = np.array(self.x.shape[1:3])
        if padding is None:
            padding = self.pick(SAME, VALID) if size <= lengths.min() else SAME
        places = -((lengths - (size - 1) * padding) // -stride)
        options = {"padding": padding, "strideH": stride, "strideW": stride}
        return size, [self.x.shape[0], *places.tolist()], options

    def _product(self, kind, shape, axis, places, **options):
        weights, count = self.weights(shape, axis, not self.is_real), shape[axis]
        if not self.is_real:
            # Sums that saturate would hide a wrong input.
            reach = self.x.scale * np.iinfo(self.dtype).max * math.sqrt(math.prod(shape) / count)
            weights.scale = weights.scale / np.max(weights.scale) / np.float32(reach * 32)
        operands = [weights, self.bias(self.x, weights, count)]
        return self.then(kind, operands, self.result([*places, count], *self._wide()), **options)

    def _wide(self):
        return (None, 0) if self.is_real else (6 / np.iinfo(self.dtype).max, self.sizes(1)[0] // 9)

    def conv(self, channels=None, size=None, stride=None, padding=None):
        size, places, options = self._slid(size, stride, padding)
        shape = [channels or self.pick(1, 3, 4, 8, 13, 16), size, size, self.x.shape[3]]
        return self._product("CONV_2D", shape, 0, places, **options)

    def depthwise(self, times=None, size=None, stride=None, padding=None):
        size, places, options = self._slid(size, stride, padding)
        options["depthMultiplier"] = times = times or self.pick(1, 1, 2)
        shape = [1, size, size, self.x.shape[3] * times]
        return self._product("DEPTHWISE_CONV_2D", shape, 3, places, **options)

    def dense(self, count=None):
        shape = [count or self.pick(2, 5, 8, 16), self.x.shape[-1]]
        return self._product("FULLY_CONNECTED", shape, 0, self.x.shape[:-1], keepNumDims=True)

    def pool(self, size=None, stride=None):
        size, places, options = self._slid(size, stride, None)
        kind = self.pick("MAX_POOL_2D", "MAX_POOL_2D" if self.is_real else "AVERAGE_POOL_2D")
        result = self.moved([*places, self.x.shape[3]], self.x)
        return self.then(kind, [], result, filterHeight=size, filterWidth=size, **options)

    def add(self):
        """A shortcut from an earlier layer, or else another input."""
        alike = [each for each in self.earlier[:-1] if tuple(each.shape) == tuple(self.x.shape)]
        other = self.pick(*alike) if alike else self.random(self.x.shape)
        return self.then("ADD", [other], self.result(self.x.shape, *self._wide()))

    def scale(self):
        """Multiplies by its own first pixel, which every later one needs."""
        shape = [1] * (len(self.x.shape) - 1) + [self.x.shape[-1]]
        operands = [self.x, constant([0] * len(shape)), constant(shape)]
        first = self.op("SLICE", operands, self.moved(shape, self.x))
        return self.then("MUL", [first], self.result(self.x.shape, *self._wide()))

    def leaky(self):
        return self.then("LEAKY_RELU", [], self.result(self.x.shape, *self._wide()), alpha=0.5)

    def softmax(self):
        return self.then("SOFTMAX", [], self.result(self.x.shape, 1 / 256, -128), beta=1.0)

    def reshape(self, shape=None):
        batch, height, width, channels = self.x.shape
        shape = shape or [batch, width, height, channels]
        return self.then("RESHAPE", [constant(shape)], self.moved(shape, self.x))

    def transpose(self):
        order = self.pick([0, 2, 1, 3], [0, 3, 2, 1])
        shape = [self.x.shape[axis] for axis in order]
        return self.then("TRANSPOSE", [constant(order)], self.moved(shape, self.x))

    def mirror(self):
        axis = constant([self.pick(1, 2, 3)])
        return self.then("REVERSE_V2", [axis], self.moved(self.x.shape, self.x))

    def pad(self):
        sides = np.array([[0, 0], self.sizes(2, 0, 2), self.sizes(2, 0, 2), [0, 0]])
        shape = (self.x.shape + sides.sum(1)).tolist()
        return self.then("PAD", [constant(sides)], self.moved(shape, self.x))

    def crop(self):
        starts = [0, *(self.sizes(1, 0, size // 2)[0] for size in self.x.shape[1:])]
        shape = np.subtract(self.x.shape, starts).tolist()
        return self.then("SLICE", [constant(starts), constant(shape)], self.moved(shape, self.x))

    def enlarge(self):
        batch, height, width, channels = self.x.shape
        sizes = [height * 2, width + self.pick(0, 1, width)]
        result = self.moved([batch, *sizes, channels], self.x)
        return self.then("RESIZE_NEAREST_NEIGHBOR", [constant(sizes)], result)

    def join(self):
        shape, axis = list(self.x.shape), self.pick(1, 3)
        other = self.random(shape, self.x.scale, self.x.zero_point)
        shape[axis] *= 2
        return self.then("CONCATENATION", [other], self.moved(shape, self.x), axis=axis)

    def to_floats(self):
        return self.then("DEQUANTIZE", [], Tensor(self.x.shape, np.float32))


PRODUCTS = Chain.conv, Chain.depthwise, Chain.dense
MOVES = Chain.reshape, Chain.transpose, Chain.mirror, Chain.pad, Chain.crop, Chain.enlarge
OTHERS = Chain.pool, Chain.add, Chain.add, Chain.scale, Chain.leaky, Chain.join


def random_chain(seed):
    rng = np.random.default_rng(seed)
    shape = [rng.choice([1, 1, 2]), *rng.integers(3, 12, 2), rng.choice([1, 3, 4, 8, 16])]
    m = Chain(seed, [int(size) for size in shape], np.int16 if seed % 5 == 4 else np.int8)
    for _ in range(m.pick(1, 2, 3, 5)):
        m.pick(*m.pick(PRODUCTS, PRODUCTS, MOVES, OTHERS))(m)
    return m.to_floats() if m.pick(0, 0, 0, 1) else m
