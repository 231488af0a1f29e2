"""TOSA 1.0's integer ops in NumPy. Like the specification, they refuse whatever overflows."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from quantdialect.text.dense import dense_to_array


def apply_scale(x, multiplier, shift, rounds_twice=False):
    assert np.all((multiplier >= 0) & (shift >= 2) & (shift <= 62))
    half = np.int64(1) << (shift - 1)
    assert np.all((-half <= x) & (x < half))
    nudge = np.where(x < 0, -(2**30), 2**30) * ((shift > 31) & rounds_twice)
    return (x * multiplier + half + nudge) >> shift


def rescale(op, x, multiplier, shift, before, after):
    bits = [value.type.element_type.bitwidth for value in (op.input, op.output)]
    assert (bits[0] == 8 or not before) and (bits[1] == 8 or not after)  # noqa: PT018
    assert len(shift) == (x.shape[-1] if op.per_channel.value.data else 1)
    steps = apply_scale(x - before, multiplier, shift, op.rounding_mode.data == "DOUBLE_ROUND")
    return np.clip(steps + after, -(1 << bits[1] - 1), (1 << bits[1] - 1) - 1)


def windows(op, x, kernel, filler=0):
    """Has the axes N, positions, C and taps."""
    rank, strides = len(kernel), op.stride.get_values()
    dilations = op.dilation.get_values() if "dilation" in op.properties else [1] * rank
    x = np.pad(
        x, [(0, 0), *np.reshape(op.pad.get_values(), (-1, 2)), (0, 0)], constant_values=filler
    )
    extents = (np.array(kernel) - 1) * dilations + 1
    assert not ((x.shape[1:-1] - extents) % strides).any()
    steps = [slice(None, None, step) for step in (1, *strides, 1, *dilations)]
    return sliding_window_view(x, extents, range(1, rank + 1))[tuple(steps)]


def conv(op, x, w, bias, zx, zw):
    taps = windows(op, x - zx, w.shape[1:-1])
    return np.tensordot(taps, np.moveaxis(w - zw, (0, -1), (-1, 0)), w.ndim - 1) + bias


def depthwise_conv(op, x, w, bias, zx, zw):
    sums = np.einsum("nhwcyx,yxcm->nhwcm", windows(op, x - zx, w.shape[:2]), w - zw)
    return sums.reshape(*sums.shape[:3], -1) + bias


def transpose_conv(op, x, w, bias, zx, zw):
    sums, (top, _, left, _) = np.zeros(op.output.type.get_shape(), int), op.out_pad.get_values()
    down, right = op.stride.get_values()
    for row, column, y, z in np.ndindex(*x.shape[1:3], *w.shape[1:3]):
        place = row * down + top + y, column * right + left + z
        if 0 <= place[0] < sums.shape[1] and 0 <= place[1] < sums.shape[2]:
            sums[:, place[0], place[1]] += (x[:, row, column] - zx) @ (w[:, y, z] - zw).T
    return sums + bias


def average_pool(op, x, before, after):
    kernel = op.kernel.get_values()
    sums, counts = (windows(op, v, kernel).sum((-2, -1)) for v in (x - before, np.ones_like(x)))
    bits = np.ceil(np.log2(counts)).astype(int)
    return np.clip(apply_scale(sums, ((2**30 + 1) << bits) // counts, 30 + bits) + after, -128, 127)


def wrapped(x, op):
    return x.astype(f"int{op.results[0].type.element_type.bitwidth}")


def distance(bits):
    assert np.all((bits >= 0) & (bits <= 31))
    return bits


def gather(_, x, indices):
    assert indices.min() >= 0
    return np.take_along_axis(x, indices[..., None], 1)


def plain(function):
    return lambda _, *operands: function(*operands)


def reduction(function):
    return lambda op, x: function(x, op.axis.value.data, keepdims=True)


OPS = {
    "const": lambda op: dense_to_array(op.values),
    "const_shape": lambda op: dense_to_array(op.values),
    "identity": plain(np.array),
    "rescale": rescale,
    "conv2d": conv,
    "conv3d": conv,
    "depthwise_conv2d": depthwise_conv,
    "transpose_conv2d": transpose_conv,
    "matmul": plain(lambda a, b, za, zb: (a - za) @ (b - zb)),
    "avg_pool2d": average_pool,
    "max_pool2d": lambda op, x: windows(op, x, op.kernel.get_values(), -128).max((-2, -1)),
    "add": plain(np.add),
    "sub": plain(np.subtract),
    "mul": lambda op, a, b, n: (a * b + (1 << n[0] - 1)) >> n[0] if n[0] else wrapped(a * b, op),
    "intdiv": plain(lambda a, b: (a - np.fmod(a, b)) // b),
    "maximum": plain(np.maximum),
    "minimum": plain(np.minimum),
    "bitwise_and": plain(np.bitwise_and),
    "bitwise_or": plain(np.bitwise_or),
    "bitwise_xor": plain(np.bitwise_xor),
    "logical_left_shift": lambda op, x, n: wrapped(x << distance(n), op),
    "arithmetic_right_shift": lambda op, x, n: (
        (x + (bool(op.round.value.data) << distance(n) >> 1)) >> n
    ),
    "clz": plain(np.vectorize(lambda x: 32 - (int(x) % 2**32).bit_length())),
    "greater": plain(np.greater),
    "equal": plain(np.equal),
    "select": plain(np.where),
    "cast": lambda op, x: x != 0 if op.output.type.element_type.bitwidth == 1 else wrapped(x, op),
    "clamp": lambda op, x: np.clip(x, op.min_val.value.data, op.max_val.value.data),
    "table": plain(lambda x, table: table[x + 128]),
    "reduce_sum": reduction(np.sum),
    "reduce_max": reduction(np.max),
    "reduce_min": reduction(np.min),
    "reshape": plain(np.reshape),
    "tile": plain(np.tile),
    "transpose": lambda op, x: x.transpose(op.perms.get_values()),
    "reverse": lambda op, x: np.flip(x, op.axis.value.data),
    "slice": plain(lambda x, starts, sizes: x[tuple(map(slice, starts, starts + sizes))]),
    "pad": plain(
        lambda x, amounts, filler: np.pad(x, amounts.reshape(-1, 2), constant_values=filler)
    ),
    "concat": lambda op, *parts: np.concatenate(parts, op.axis.value.data),
    "gather": gather,
}


def run_by_specification(module, inputs):
    *ops, end = (function := module.ops.first).body.ops
    values = {name: x.astype(np.int64) for name, x in zip(function.args, inputs, strict=True)}
    for op in ops:
        (result,), name = op.results, op.name.removeprefix("tosa.")
        x = np.asarray(OPS[name](op, *map(values.get, op.operands)), np.int64)
        if name != "const_shape":
            x = x.reshape(()) if not result.type.get_shape() else x
            assert x.shape == result.type.get_shape(), op
            assert result.type.element_type.bitwidth == 1 or (wrapped(x, op) == x).all(), op
        values[result] = x
    return [values[result] for result in end.operands]
