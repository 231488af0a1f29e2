"""Seeded random `qnn` layers, of the kinds and types that no .tflite file has, for TOSA."""

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerType, ModuleOp, TensorType, UnknownLoc, f32, i32
from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint

from quantdialect import Storage, StorageCastOp
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of, shape_of, with_element
from quantdialect.dialect import qnn
from quantdialect.dialect.uniform import uniform_type


class RandomLayers:
    """One function, in which each layer has inputs of its own and is a result."""

    def __init__(self, seed, storages):
        """`storages` are pairs of a width and a signedness, from which activations choose."""
        self.rng, self.storages = np.random.default_rng(seed), storages
        self.block, self.inputs, self.results = Block(), [], []
        self.emit = Emitter(InsertPoint.at_end(self.block), UnknownLoc())

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def sizes(self, count, low=1, high=4):
        return self.rng.integers(low, high + 1, count).tolist()

    def grid(self, width=8.0, storage=None, shape=(), axis=None):
        bits, is_signed = storage or self.pick(*self.storages)
        storage, count = Storage.integer(bits, is_signed), () if axis is None else shape[axis]
        # Powers of two make ties common.
        exponents = self.pick(np.round, np.asarray)(self.rng.uniform(-1.5, 1.5, count))
        middle, spread = (storage.min + storage.max + 1) // 2, self.pick(0, 1 << (bits - 2))
        zero_points = middle + self.rng.integers(-spread, spread + 1, count)
        scales = np.float32(width * 2.0 ** (exponents - bits))
        return uniform_type(storage, f32, scales.tolist(), zero_points.tolist(), axis)

    def codes(self, shape, bits):
        codes = self.rng.integers(-(1 << (bits - 1)), 1 << (bits - 1), shape)
        ends = self.rng.choice([-(1 << (bits - 1)), (1 << (bits - 1)) - 1], shape)
        return np.where(self.rng.random(shape) < 0.1, ends, codes).astype(f"int{max(bits, 8)}")

    def input(self, shape, element=None):
        element = element or self.grid()
        bits = element.bitwidth if isinstance(element, IntegerType) else element.storage.bits
        self.inputs.append(self.codes(shape, bits))
        x = self.block.insert_arg(TensorType(IntegerType(bits), shape), len(self.block.args))
        return x if element == element_of(x.type) else self.cast(x, element)

    def cast(self, x, element):
        return self.emit.cast(StorageCastOp, x, with_element(x.type, element))

    def weights(self, shape, axis=None):
        storage = self.pick((8, True), (8, True), (4, True), *self.storages)
        element = self.grid(1, storage, shape, self.pick(None, axis))
        if storage[0] >= 8 and self.rng.random() < 0.25:
            return self.input(shape, element)
        codes = self.codes(shape, storage[0])
        return self.cast(self.emit.tensor_constant(codes, IntegerType(storage[0])), element)

    def bias(self, count):
        if self.rng.random() < 0.15:
            return self.pick(lambda: None, lambda: self.input([count], i32))()
        return self.emit.tensor_constant(self.rng.integers(-3000, 3000, count), i32)

    def rounding(self):
        clamp = self.pick(None, None, (0, 6), (-1, 1))
        return {"clamp": clamp, "double_rounding": self.pick(False, False, True)}

    def give(self, op):
        result = self.emit.value(op)
        self.results.append(self.cast(result, IntegerType(element_of(result.type).storage.bits)))

    def give_sums(self, op):
        self.give(qnn.RequantizeOp(self.emit.value(op), self.grid(16), **self.rounding()))

    def module(self):
        self.emit.insert(func.ReturnOp(*self.results))
        signature = self.block.arg_types, [result.type for result in self.results]
        module = ModuleOp([func.FuncOp("main", signature, Region(self.block))])
        module.verify()
        return module

    def image(self, channels, least_padding=0):
        """An input, the sizes of a window over it, and the window's options."""
        letters = "DHW"[-self.pick(1, 2, 2, 2, 3) :]
        taps, dilations = (
            self.sizes(len(letters), 1, 3),
            self.sizes(len(letters), 1, self.pick(1, 2)),
        )
        sizes = dict(zip(letters, self.sizes(len(letters), 7, 9), strict=True))
        sizes |= {"N": self.pick(1, 2), "C": channels}
        layout = self.pick(f"N{letters}C", f"NC{letters}")
        options = {
            "layout": layout,
            "strides": self.sizes(len(letters), 1, self.pick(1, 3)),
            "dilations": dilations,
            "padding": [self.sizes(2, least_padding, size - 1) for size in taps],
        }
        x = self.input([sizes[letter] for letter in layout])
        return x, dict(zip(letters, taps, strict=True)), options


def conv(m):
    groups, inputs, outputs = m.pick((1, 3, 4), (1, 3, 4), (3, 1, 2), (2, 2, 2))
    x, taps, options = m.image(groups * inputs, m.pick(0, -1))
    layout = m.pick("O{}I", "OI{}", "{}IO").format("".join(taps))
    sizes = taps | {"O": groups * outputs, "I": inputs}
    w = m.weights([sizes[letter] for letter in layout], layout.index("O"))
    options |= {"input_dilations": m.sizes(len(taps), 1, m.pick(1, 3)), "bits": m.pick(32, 64)}
    if element_of(x.type).storage.bits > 8 or element_of(w.type).storage.bits > 8:
        options["bits"] = 64
    bias = m.bias(sizes["O"])
    m.give_sums(qnn.ConvOp(x, w, bias, filter_layout=layout, groups=groups, **options))


def matmul(m):
    rows, length, columns = m.sizes(3, 2, 6)
    flags = {"transpose_lhs": m.pick(False, True), "transpose_rhs": m.pick(False, True)}
    lhs = [*m.pick([], [3], [2, 1]), *[rows, length][:: -1 if flags["transpose_lhs"] else 1]]
    rhs = [*m.pick([], [], [3]), *[length, columns][:: -1 if flags["transpose_rhs"] else 1]]
    if m.rng.random() < 0.2:
        lhs, flags["transpose_lhs"] = [length], False
    w = m.weights(rhs, len(rhs) - 1 - flags["transpose_rhs"])
    m.give_sums(qnn.MatmulOp(m.input(lhs), w, m.bias(columns), bits=64, **flags))


def _binary(kind):
    def add(m):
        other = m.pick(m.input, m.weights)(m.pick([4, 8, 6], [6], [4, 1, 1]))
        m.give(kind(m.input([4, 8, 6]), other, m.grid(), **m.rounding()))

    return add


def requantize(m):
    shape = [3, 9, 4]
    before, after = (m.grid(shape=shape, axis=m.pick(None, None, 0, 2)) for _ in range(2))
    m.give(qnn.RequantizeOp(m.input(shape, before), after, **m.rounding()))


def extreme_channels(m):
    """Channels whose factors and biases break the conditions of TOSA's own ops, or come close."""
    x, count = m.input([6, 5], m.grid(storage=(8, True))), 8
    scales = np.float32(2.0 ** m.rng.choice([-45, -33, -24, -9, -1, 0, 3, 12], count))
    element = uniform_type(Storage.signed(8), f32, (scales * 1.37).tolist(), [0] * count, 1)
    codes = m.codes([5, count], 8) * (m.rng.random(count) < 0.8)
    w = m.cast(m.emit.tensor_constant(codes, IntegerType(8)), element)
    bias = m.rng.choice([0, 99, -(2**24), 2**30, 2**20 - 2**31], count)
    sums = m.emit.value(qnn.MatmulOp(x, w, m.emit.tensor_constant(bias, i32)))
    runtime = m.pick(None, "tflite-micro")
    m.give(qnn.RequantizeOp(sums, element_of(x.type), runtime=runtime))


def weighted_sum(m):
    inputs, weights = [m.input([5, 4]) for _ in range(3)], m.rng.normal(size=(3, 4))
    m.give(qnn.WeightedSumOp(inputs, list(weights), m.grid(), offset=m.rng.normal(size=4)))


def average_pool(m):
    x, taps, options = m.image(3)
    result, options["counts_padding"] = m.pick(element_of(x.type), m.grid()), m.pick(False, True)
    m.give(qnn.AveragePoolOp(x, result, window=[*taps.values()], **options, **m.rounding()))


def max_pool(m):
    x, taps, options = m.image(3, m.pick(0, -1))
    m.give(qnn.MaxPoolOp(x, window=[*taps.values()], **options))


def mean(m):
    axes = {"axes": m.pick([1, 2], [0], [3], [0, 1, 2, 3]), "keep_axes": m.pick(False, True)}
    m.give(qnn.MeanOp(m.input(m.sizes(4, 2, 5)), m.grid(2), **axes, **m.rounding()))


def reduce_max(m):
    axes = {"axes": m.pick([0, 2], [1]), "keep_axes": m.pick(False, True)}
    m.give(qnn.ReduceMaxOp(m.input(m.sizes(3, 2, 5)), **axes))


def extremum(m):
    x = m.input([4, 5])
    m.give(m.pick(qnn.MaximumOp, qnn.MinimumOp)(x, m.input([5], element_of(x.type))))


def activation(m):
    function = m.pick("logistic", "tanh", "hard_swish", "leaky_relu")
    alpha = 0.3 if function == "leaky_relu" else None
    m.give(qnn.ActivationOp(m.input([300]), m.grid(2), function=function, alpha=alpha))


def softmax(m):
    shape, axis = m.pick(([20, 10], 1), ([3, 30, 2], 0), ([2, 700], 1))
    x = m.input(shape, m.grid(m.pick(0.1, 8, 60)))
    m.give(qnn.SoftmaxOp(x, m.grid(1), axis=axis, beta=m.pick(1.0, 1.7)))


def resize(m):
    sizes = {axis: m.pick(1, 3, 8, 11) for axis in m.pick([1, 2], [1, 2], [2], [0, 1, 2])}
    x, coordinates = m.input([2, 4, 5, 2]), m.pick("asymmetric", "half_pixel", "align_corners")
    result = m.pick(element_of(x.type), m.grid())
    m.give(qnn.ResizeOp(x, result, sizes=sizes, coordinates=coordinates))


def take(m):
    x = m.input([3, 5, 4])
    last = np.arange(shape_of(x.type)[2])[::-1]
    m.give(qnn.TakeOp(x, indices={1: m.rng.integers(0, 5, 7), 2: last}))


LAYERS = {
    **{f.__name__: f for f in (conv, matmul, requantize, weighted_sum, average_pool, max_pool)},
    **{f.__name__: f for f in (mean, reduce_max, extremum, activation, softmax, resize, take)},
    "extreme_channels": extreme_channels,
    **{op.name[4:]: _binary(op) for op in (qnn.AddOp, qnn.SubOp, qnn.MulOp, qnn.PreluOp)},
}
INT8, BYTES, WIDE = [(8, True)], [(8, True), (8, False)], [(8, True), (16, True), (16, False)]
