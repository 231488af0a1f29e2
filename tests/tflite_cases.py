"""Seeded random operators. Each function adds one, with inputs of its own, to a model."""

import math

import numpy as np
from tflite_models import Model, Tensor, constant

SAME, VALID = 0, 1
INT32 = 2
WIDE = {np.int8: np.int32, np.uint8: np.int32, np.int16: np.int64, np.float32: np.float32}


class Cases(Model):
    def __init__(self, seed, dtype):
        """`dtype` is that of the activations."""
        super().__init__()
        self.rng, self.dtype = np.random.default_rng(seed), dtype
        self.is_real = dtype == np.float32

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def sizes(self, count, low=1, high=5):
        return self.rng.integers(low, high + 1, count).tolist()

    def values(self, shape, dtype=None):
        if (dtype := dtype or self.dtype) == np.float32:
            return self.rng.normal(size=shape).astype(dtype)
        limits = np.iinfo(dtype)
        return self.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def every_code(self):
        if self.is_real:
            return np.linspace(-9, 9, 257, dtype=np.float32)
        limits = np.iinfo(self.dtype)
        return np.arange(limits.min, limits.max + 1).astype(self.dtype)

    def grid(self, width=None, dtype=None):
        """A scale and a zero point. Some scales are powers of two, which makes ties common."""
        if (dtype := dtype or self.dtype) == np.float32:
            return None, 0
        scale = (width or 8) * 2 ** self.rng.uniform(-2, 2) / 2 ** np.iinfo(dtype).bits
        if self.rng.random() < 0.3:
            scale = 2.0 ** round(math.log2(scale))
        return scale, 0 if np.iinfo(dtype).bits > 8 else int(self.values((), dtype))

    def random(self, shape, *grid):
        return self.input(self.values(shape), *(grid or self.grid()))

    def result(self, shape, *grid):
        return Tensor(tuple(shape), self.dtype, *(grid or self.grid()))

    def moved(self, shape, source):
        return self.result(shape, source.scale, source.zero_point)

    def fused(self):
        return {"fusedActivationFunction": self.pick(0, 0, 1, 2, 3)}

    def weights(self, shape, axis, is_quantized):
        if not is_quantized:
            return constant(self.values(shape) / 4, np.float32)
        if self.dtype == np.uint8:
            return constant(self.values(shape), np.uint8, *self.grid(1))
        count = self.pick(1, shape[axis], shape[axis])
        scales = np.float32([self.grid(1, np.int8)[0] for _ in range(count)])
        if self.rng.random() < 0.2:
            scales[:] = scales[0]
        return constant(self.rng.integers(-127, 128, shape), np.int8, scales, 0, axis)

    def bias(self, x, weights, count, dtype=None):
        dtype = dtype or WIDE[self.dtype]
        if self.is_real:
            return constant(self.values(count), dtype)
        scales = np.float32(x.scale) * np.float32(weights.scale)
        return constant(self.rng.normal(size=count) / scales, dtype, scales)

    def window(self, sizes, dilations=(1, 1)):
        """The input's height and width, the result's, and the options."""
        padding, strides = self.pick(SAME, VALID), self.sizes(2, 1, 3)
        extents = (np.array(sizes) - 1) * dilations + 1
        lengths = np.array(self.sizes(2, 1, 9)) + (extents - 1) * padding
        results = -((lengths - (extents - 1) * padding) // -np.array(strides))
        options = {"padding": padding, "strideH": strides[0], "strideW": strides[1]}
        return lengths.tolist(), results.tolist(), options


def conv(m, kind="CONV_2D", is_hybrid=False, bias_type=None):
    sizes, dilations, batch = m.sizes(2, 1, 3), m.sizes(2, 1, 2), m.pick(1, 2)
    lengths, results, options = m.window(sizes, dilations)
    options |= {"dilationHFactor": dilations[0], "dilationWFactor": dilations[1], **m.fused()}
    each_in, each_out = m.sizes(2)
    if kind == "CONV_2D":
        groups = m.pick(1, 1, 2)
        shape, axis = [groups * each_out, *sizes, each_in], 0
    else:
        groups, each_in, each_out = each_in, 1, m.pick(1, 1, 2, 3)
        shape, axis = [1, *sizes, groups * each_out], 3
        options["depthMultiplier"] = each_out
    x = m.random([batch, *lengths, groups * each_in])
    weights = m.weights(shape, axis, is_hybrid or not m.is_real)
    if is_hybrid and (groups > 1 or kind != "CONV_2D"):
        weights.scale = np.resize(weights.scale, shape[axis])
    if bias_type and kind == "CONV_2D":
        options["quantizedBiasType"] = INT32
    inputs = [x, weights, m.bias(x, weights, shape[axis], bias_type)]
    m.op(kind, inputs, m.result([batch, *results, shape[axis]]), **options)


def depthwise_conv(m, **more):
    conv(m, "DEPTHWISE_CONV_2D", **more)


def transpose_conv(m, is_hybrid=False, bias_type=None):
    sizes, (batch, channels, outputs) = m.sizes(2, 1, 4), m.sizes(3, 1, 3)
    results, lengths, options = m.window(sizes)
    x, y = m.random([batch, *lengths, channels]), m.result([batch, *results, outputs])
    weights = m.weights([outputs, *sizes, channels], 0, is_hybrid or not m.is_real)
    if is_hybrid:
        weights.scale = np.resize(weights.scale, outputs)
    if bias_type:
        options["quantizedBiasType"] = INT32
    shape = m.pick(constant, m.input)(np.int32(y.shape))
    bias = [m.bias(x, weights, outputs, bias_type)] * (1 if bias_type else m.pick(0, 1, 1))
    m.op("TRANSPOSE_CONV", [shape, weights, x, *bias], y, **options, **m.fused())


def fully_connected(m, is_hybrid=False, bias_type=None):
    *batch, depth, outputs = m.sizes(m.pick(3, 4), 2, 24)
    x, keeps = m.random([*batch, depth]), m.pick(False, True)
    weights = m.weights([outputs, depth], 0, is_hybrid or not m.is_real)
    if not m.is_real and np.size(weights.scale) == 1 and m.dtype != np.int16:
        weights.zero_point = m.pick(weights.zero_point, 3)
    bias = m.pick(None, *[m.bias(x, weights, outputs, bias_type)] * 2)
    options = {"keepNumDims": keeps, "quantizedBiasType": INT32 if bias_type else 0}
    options |= {"asymmetricQuantizeInputs": is_hybrid and m.pick(False, True), **m.fused()}
    y = m.result([*(batch if keeps else [math.prod(batch)]), outputs])
    m.op("FULLY_CONNECTED", [x, weights, bias], y, **options)


def batch_matmul(m, is_hybrid=False):
    rows, depth, columns = m.sizes(3, 1, 9)
    batches = m.pick(([], []), ([2], [2]), ([3], []), ([2, 1], [3]), ([1], [2]))
    adj_x, adj_y = m.pick(False, True), m.pick(False, True)
    lhs = m.random(batches[0] + [rows, depth][:: -1 if adj_x else 1])
    shape = batches[1] + [depth, columns][:: -1 if adj_y else 1]
    if is_hybrid:
        rhs = constant(m.rng.integers(-127, 128, shape), np.int8, 0.004)
    else:
        rhs = m.pick(m.input, lambda x, *grid: constant(x, m.dtype, *grid))(
            m.values(shape), *m.grid(1)
        )
    y = m.result([*np.broadcast_shapes(*map(tuple, batches)), rows, columns])
    is_asymmetric = is_hybrid and m.pick(False, True)
    m.op(
        "BATCH_MATMUL",
        [lhs, rhs],
        y,
        adjX=adj_x,
        adjY=adj_y,
        asymmetricQuantizeInputs=is_asymmetric,
    )


def _pairs(m):
    """Every pair of 8-bit codes, and as many of others, which one side may broadcast."""
    a, b = (m.every_code() if m.dtype().itemsize == 1 else m.values(256) for _ in "ab")
    full = np.broadcast_arrays(a[:, None], b)
    return [x.copy() for x in m.pick(full, (a[:, None], b), (full[0], b))]


def _binary(kind):
    def add_to(m):
        grids, options = [m.grid() for _ in range(3)], m.fused()
        if kind != "MUL":
            options["potScaleInt16"] = False
            if m.dtype == np.int16 and m.rng.random() < 0.3:
                options["potScaleInt16"] = True
                grids = [*m.rng.permutation([2.0**-12, 2.0 ** -m.pick(12, 13, 15)]), 2.0**-12]
                grids = [(scale, 0) for scale in grids]
        pair = _pairs(m)
        if options.get("potScaleInt16"):
            pair = [x.copy() for x in np.broadcast_arrays(*pair)]
        inputs = [m.input(values, *grid) for values, grid in zip(pair, grids, strict=False)]
        m.op(kind, inputs, m.result([256, 256], *grids[2]), **options)

    return add_to


def extreme(m):
    grid = m.grid()
    inputs = [m.input(values, *grid) for values in _pairs(m)]
    m.op(m.pick("MAXIMUM", "MINIMUM"), inputs, m.result([256, 256], *grid))


def prelu(m):
    values, slopes = _pairs(m)
    x, dtype = (
        np.broadcast_to(values, [256, 256]).copy(),
        np.int8 if m.dtype == np.int16 else m.dtype,
    )
    alpha = m.input(slopes.astype(dtype), *m.grid(2, dtype))
    m.op("PRELU", [m.input(x, *m.grid()), alpha], m.result(x.shape))


def _activation(kind):
    def add_to(m):
        x, options = m.input(m.every_code(), *m.grid(16)), {}
        grid = m.grid(8)
        if kind in ("LOGISTIC", "TANH") and not m.is_real:
            lowest, bits = np.iinfo(m.dtype).min, np.iinfo(m.dtype).bits
            grid = (1 / 256, lowest) if kind == "LOGISTIC" else (1 / 128, lowest + 128)
            if bits == 16:
                grid, x.scale = (2.0**-15, 0), m.pick(x.scale, x.scale, 8 / 32767, 16 / 32767)
            elif kind == "TANH":
                grid = m.pick(grid, m.grid(2))
        if kind == "LEAKY_RELU":
            options["alpha"] = m.pick(0.2, 0.01, 0.5, 1.7, -0.3, 0.0)
        m.op(kind, [x], m.result(x.shape, *grid), **options)

    return add_to


def softmax(m):
    shape = [*m.sizes(m.pick(1, 2), 6, 20), m.pick(1, 2, 10, 35, 300)]
    x = m.random(shape, *m.grid(m.pick(4, 16, 200)))
    dtype = np.int16 if m.dtype == np.int8 and m.rng.random() < 0.3 else m.dtype
    if m.is_real or m.dtype == np.int16:
        grid = (None, 0) if m.is_real else (2.0**-15, 0)
    else:
        grid = 2.0 ** -np.iinfo(dtype).bits, np.iinfo(dtype).min
    m.op("SOFTMAX", [x], Tensor(x.shape, dtype, *grid), beta=m.pick(1.0, 1.0, 0.3, 2.5))


def quantize(m):
    targets = {
        np.int8: [np.int8, np.uint8, np.int16],
        np.uint8: [np.int8],
        np.int16: [np.int8, np.int16, np.int32],
        np.int32: [np.int8, np.int16],
        np.float32: [np.int8, np.int16],
    }
    dtype = m.pick(*targets[m.dtype])
    grid = m.grid(8 * 2**8 if dtype == np.int32 else 8, dtype)
    values = m.values(4096) if m.dtype == np.int32 else m.every_code()
    if m.is_real:
        values = np.float32(np.arange(-600, 600) / 2 * np.float32(grid[0]))
    m.op("QUANTIZE", [m.input(values, *m.grid())], Tensor(values.shape, dtype, *grid))


def dequantize(m):
    x = m.input(m.every_code(), *m.grid())
    m.op("DEQUANTIZE", [x], Tensor(x.shape, np.float32))


def _pool(kind):
    def add_to(m):
        sizes, (batch, channels) = m.sizes(2), m.sizes(2, 1, 4)
        lengths, results, options = m.window(sizes)
        x = m.random([batch, *lengths, channels])
        options |= {"filterHeight": sizes[0], "filterWidth": sizes[1], **m.fused()}
        m.op(kind, [x], m.moved([batch, *results, channels], x), **options)

    return add_to


def mean(m):
    x, keeps = m.random(m.sizes(4, 1, 9)), m.pick(False, True)
    axes = m.pick([1, 2], [2, 1], [-1], [0, 3], [1], [1, 1], [0, 1, 2])
    shape = np.zeros(x.shape).mean(tuple({*axes}), keepdims=keeps).shape
    y = m.pick(m.moved(shape, x), m.result(shape), m.result(shape))
    m.op("MEAN", [x, constant(axes)], y, keepDims=keeps)


def _resize(kind):
    def add_to(m):
        x, sizes = m.random(m.sizes(4, 1, 7)), m.sizes(2, 1, 16)
        modes = [(False, False), (True, False), (False, True), (True, True)]
        align, half = m.pick(*modes[: 3 if kind == "RESIZE_BILINEAR" else 4])
        y = m.moved([x.shape[0], *sizes, x.shape[3]], x)
        m.op(kind, [x, constant(sizes)], y, alignCorners=align, halfPixelCenters=half)

    return add_to


def reshape(m):
    x = m.random([*m.sizes(2), 1, *m.sizes(1)])
    shape = m.rng.permutation([x.shape[0] * x.shape[3], x.shape[1]]).tolist()
    y = m.moved(shape, x)
    m.op("RESHAPE", [x, constant([-1, shape[1]])], y)
    m.op("RESHAPE", [x], m.moved(shape, x), newShape=shape)
    m.op("RESHAPE", [x, m.input(np.int32(shape))], m.moved(shape, x))
    axes = m.pick([2], [-2], None)
    squeezed = np.zeros(x.shape).squeeze(axes and tuple(axes)).shape
    m.op("SQUEEZE", [x], m.moved(squeezed, x), squeezeDims=axes)
    axis = m.pick(0, 2, 4, -1, -5)
    expanded = np.expand_dims(np.zeros(x.shape), axis).shape
    m.op("EXPAND_DIMS", [x, constant(axis)], m.moved(expanded, x))


def transpose(m):
    x = m.random(m.sizes(m.pick(2, 3, 4, 5)))
    order = m.rng.permutation(len(x.shape))
    m.op("TRANSPOSE", [x, constant(order)], m.moved(np.array(x.shape)[order].tolist(), x))


def pad(m):
    x = m.random(m.sizes(m.pick(1, 3, 4)))
    amounts = m.rng.integers(0, 3, [len(x.shape), 2])
    shape = (x.shape + amounts.sum(1)).tolist()
    m.op("PAD", [x, constant(amounts)], m.moved(shape, x))
    filler = m.input(m.values([1]), x.scale, x.zero_point)
    filler = m.pick(filler, constant(m.values(()), m.dtype, x.scale, x.zero_point))
    m.op("PADV2", [x, constant(amounts), filler], m.moved(shape, x))


def concatenation(m):
    shape, axis, grid = m.sizes(3), m.pick(0, 1, 2, -1), m.grid()
    lengths = m.sizes(m.pick(1, 2, 3))

    def with_length(length):
        return [length if n == axis % 3 else size for n, size in enumerate(shape)]

    parts = [
        m.random(with_length(n), *(m.grid() if m.dtype == np.uint8 else grid)) for n in lengths
    ]
    m.op("CONCATENATION", parts, m.result(with_length(sum(lengths)), *grid), axis=axis)


def pack(m):
    x, axis = m.random(m.sizes(2, 2, 3)), m.pick(0, 1, -1)
    parts = [x, m.random(x.shape, x.scale, x.zero_point)]
    shape = np.stack([np.zeros(x.shape)] * 2, axis).shape
    m.op("PACK", parts, m.moved(shape, x), valuesCount=2, axis=axis)
    pieces = [m.moved([x.shape[1 - axis % 2]], x) for _ in range(x.shape[axis])]
    m.op("UNPACK", [x], pieces, num=len(pieces), axis=axis)


def slice_(m):
    x = m.random(m.sizes(m.pick(1, 3, 4), 2, 6))
    starts = m.rng.integers(0, x.shape)
    shape = m.rng.integers(1, x.shape - starts, endpoint=True)
    sizes = np.where(starts + shape == x.shape, -1, shape)
    dtype = m.pick(np.int32, np.int64)
    begin = m.pick(constant(starts, dtype), constant(starts, dtype), None) or m.input(dtype(starts))
    m.op("SLICE", [x, begin, constant(sizes, dtype)], m.moved(shape.tolist(), x))


def strided_slice(m, has_every_mask=False):
    x = m.random(m.sizes(m.pick(2, 3, 4), 2, 6))
    while True:
        entries = [_slice_entry(m, has_every_mask) for _ in x.shape]
        try:
            shape = np.zeros(x.shape)[tuple(entries)].shape
        except IndexError:
            continue
        if shape and 0 not in shape and has_every_mask == (None in entries or ... in entries):
            break

    def mask(test):
        return sum(1 << n for n, entry in enumerate(entries) if test(entry))

    slices = [e if isinstance(e, slice) else slice(e if e != ... else 0, 0, 1) for e in entries]
    operands = [
        constant([getattr(s, part) or 0 for s in slices]) for part in ("start", "stop", "step")
    ]
    options = {
        "beginMask": mask(lambda entry: isinstance(entry, slice) and entry.start is None),
        "endMask": mask(lambda entry: isinstance(entry, slice) and entry.stop is None),
        "shrinkAxisMask": mask(lambda entry: isinstance(entry, int)),
        "newAxisMask": mask(lambda entry: entry is None),
        "ellipsisMask": mask(lambda entry: entry is ...),
    }
    m.op("STRIDED_SLICE", [x, *operands], m.moved(shape, x), **options)


def _slice_entry(m, has_every_mask):
    start, stop = (m.pick(None, *m.sizes(2, -7, 7)) for _ in range(2))
    entry = slice(start, stop, m.pick(1, 1, 2, 3, -1, -2))
    return m.pick(entry, entry, entry, m.pick(0, 1, -1), *[None, ...] * has_every_mask)


def split(m):
    shape, axis, count = m.sizes(3), m.pick(0, 1, 2, -1), m.pick(1, 2, 3)
    whole, sizes = list(shape), m.sizes(count)
    whole[axis] *= count
    x = m.random(whole)
    m.op("SPLIT", [constant(axis), x], [m.moved(shape, x) for _ in sizes], numSplits=count)
    whole[axis] = sum(sizes)
    x = m.random(whole)
    pieces = np.split(np.zeros(whole), np.cumsum(sizes)[:-1], axis)
    sizes[m.rng.integers(count)] *= m.pick(1, 0)
    inputs = [x, constant([size or -1 for size in sizes]), constant(axis)]
    m.op("SPLIT_V", inputs, [m.moved(piece.shape, x) for piece in pieces], numSplits=count)


def tile(m):
    x = m.random(m.sizes(m.pick(1, 2, 4), 1, 3))
    counts = np.int32(m.sizes(len(x.shape), 1, 3))
    y = m.moved((counts * x.shape).tolist(), x)
    m.op("TILE", [x, m.pick(constant, m.input)(counts)], y)


FAMILIES = {
    "conv": conv,
    "depthwise_conv": depthwise_conv,
    "transpose_conv": transpose_conv,
    "fully_connected": fully_connected,
    "batch_matmul": batch_matmul,
    **{kind.lower(): _binary(kind) for kind in ("ADD", "SUB", "MUL")},
    "extreme": extreme,
    "prelu": prelu,
    **{
        kind.lower(): _activation(kind)
        for kind in (
            "LOGISTIC",
            "TANH",
            "HARD_SWISH",
            "LEAKY_RELU",
            "RELU",
            "RELU6",
            "RELU_N1_TO_1",
        )
    },
    "softmax": softmax,
    "quantize": quantize,
    "dequantize": dequantize,
    "average_pool": _pool("AVERAGE_POOL_2D"),
    "max_pool": _pool("MAX_POOL_2D"),
    "mean": mean,
    "resize_bilinear": _resize("RESIZE_BILINEAR"),
    "resize_nearest": _resize("RESIZE_NEAREST_NEIGHBOR"),
    "reshape": reshape,
    "transpose": transpose,
    "pad": pad,
    "concatenation": concatenation,
    "pack": pack,
    "slice": slice_,
    "strided_slice": strided_slice,
    "masked_slice": lambda m: strided_slice(m, has_every_mask=True),
    "split": split,
    "tile": tile,
}
