"""Records TensorFlow's kernels, so that the tests do not need TensorFlow."""

import json
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops

random = np.random.default_rng(0)
cases, arrays = [], {}


def record(op, inputs, attributes, outputs):
    name = f"case{len(cases)}"
    cases.append({"name": name, "op": op, "operands": len(inputs), "attributes": attributes})
    arrays.update({f"{name}_in{i}": np.asarray(value) for i, value in enumerate(inputs)})
    arrays[f"{name}_out"] = outputs.numpy().astype("f8" if outputs.dtype == tf.float64 else "f4")


every_code = np.arange(256, dtype=np.uint8).view(">u4").astype(np.uint32).reshape(4, 16)
for low, high in [(0, 255), (0, 127), (-1, 1), (-3.3, 7.77), (0.001, 0.002), (-1e4, -17.0)]:
    for transpose in (False, True):
        settings = {"min_range": low, "max_range": high, "transpose_output": transpose}
        compiled = tf.function(gen_xla_ops.xla_dequantize, jit_compile=True)
        outputs = compiled(input=tf.constant(every_code), mode="MIN_COMBINED", **settings)
        record("XlaDequantize", [every_code], settings, outputs)

x = np.float32(random.normal(0, 2, (16, 4)))
for bits, narrow in [(8, False), (8, True), (4, False), (2, True), (11, False)]:
    grid = {"num_bits": bits, "narrow_range": narrow}
    for low, high in [(-1.0, 1.0), (-0.5, 2.5), (0.5, 3.0), (-3.0, -1.0), (0.0, 0.0)]:
        bounds = np.float32(low), np.float32(high)
        outputs = tf.raw_ops.FakeQuantWithMinMaxVars(inputs=x, min=low, max=high, **grid)
        record("FakeQuantWithMinMaxVars", [x, *bounds], grid, outputs)
    lows, highs = np.float32([-1, -2.2, 0.3, -6]), np.float32([1, 0.7, 2, 5])
    outputs = tf.raw_ops.FakeQuantWithMinMaxVarsPerChannel(inputs=x, min=lows, max=highs, **grid)
    record("FakeQuantWithMinMaxVarsPerChannel", [x, lows, highs], grid, outputs)

# With the range [-8, 7.9375] the scale is a power of two, so the last row holds exact ties.
x = np.concatenate([x, np.float32([[0.5, 1.5, -0.5, -1.5]]) / 16])
for signed, narrow, mode in [
    (True, False, "HALF_TO_EVEN"),
    (True, False, "HALF_UP"),
    (True, True, "HALF_TO_EVEN"),
    (False, False, "HALF_UP"),
]:
    for low, high, axis in [(-8, 7.9375, -1), (-1, 2.5, -1), ([-1, -2, -3, -4], [4, 3, 2, 1], 1)]:
        low, high = np.float32(low) * np.float32(signed), np.float32(high)
        grid = {"signed_input": signed, "narrow_range": narrow, "range_given": True, "axis": axis}
        # The CPU kernels of V2 and V4 refuse a list of ranges.
        for op in ("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4") if axis == -1 else ():
            settings = {**grid, "round_mode": mode, "num_bits": 8}
            outputs = getattr(tf.raw_ops, op)(input=x, input_min=low, input_max=high, **settings)
            record(op, [x, low, high], settings, outputs)
        outputs = tf.raw_ops.QuantizeAndDequantizeV3(
            input=x, input_min=low, input_max=high, num_bits=5, **grid
        )
        record("QuantizeAndDequantizeV3", [x, low, high, np.int32(5)], grid, outputs)


def around_ties(low, high, step, dtype=np.float32):
    """Some ties of a grid with their neighbours, the ends of its range, and special values."""
    ties = ((np.floor(random.uniform(low, high, 40) / step) + 0.5) * step).astype(dtype)
    near = [np.nextafter(ties, dtype(end)) for end in (-np.inf, np.inf)]
    special = [low, high, 2 * low, 2 * high, step / 2, -step / 2, -np.inf, np.inf]
    return np.concatenate([ties, *near, np.array(special).astype(dtype)])


RANGES = [(-1, 1), (-10, 10), (0, 6), (-0.7, 3.3)]
for bits, narrow in [(8, False), (8, True), (16, False)]:
    grid = {"num_bits": bits, "narrow_range": narrow}
    rows = [around_ties(a, b, (b - a) / (2**bits - 1 - narrow)) for a, b in RANGES]
    for x, (low, high) in zip(rows, np.float32(RANGES), strict=True):
        settings = {"min": float(low), "max": float(high), **grid}
        outputs = tf.raw_ops.FakeQuantWithMinMaxArgs(inputs=x, **settings)
        record("FakeQuantWithMinMaxArgs", [x], settings, outputs)
        outputs = tf.raw_ops.FakeQuantWithMinMaxVars(inputs=x, min=low, max=high, **grid)
        record("FakeQuantWithMinMaxVars", [x, low, high], grid, outputs)
    x, (lows, highs) = np.stack([*rows, rows[0]], 1), np.float32([*RANGES, (0, 0)]).T
    outputs = tf.raw_ops.FakeQuantWithMinMaxVarsPerChannel(inputs=x, min=lows, max=highs, **grid)
    record("FakeQuantWithMinMaxVarsPerChannel", [x, lows, highs], grid, outputs)

for dtype, bits in [(np.float32, 8), (np.float32, 24), (np.float32, 32), (np.float64, 8)]:
    for (low, high), mode in zip([(-6, 6), (-3.3, 0.7)], ["HALF_UP", "HALF_TO_EVEN"], strict=True):
        step = max(-low / 2 ** (bits - 1), high / (2 ** (bits - 1) - 1))
        x, low, high = around_ties(low, high, step, dtype), dtype(low), dtype(high)
        for is_given, values in [(True, x), (False, x[:-6])]:
            settings = {"range_given": is_given, "round_mode": mode, "num_bits": bits}
            outputs = tf.raw_ops.QuantizeAndDequantizeV2(
                input=values, input_min=low, input_max=high, **settings
            )
            record("QuantizeAndDequantizeV2", [values, low, high], settings, outputs)

x, unused = np.float32(random.normal(0, 2, (3, 16))), np.zeros(3, np.float32)
for signed in (True, False):
    settings = {"range_given": False, "signed_input": signed, "axis": 0}
    outputs = tf.raw_ops.QuantizeAndDequantizeV3(
        input=x, input_min=unused, input_max=unused, num_bits=6, **settings
    )
    record("QuantizeAndDequantizeV3", [x, unused, unused, np.int32(6)], settings, outputs)

path = Path(__file__).with_name("tensorflow_kernels.npz")
np.savez_compressed(path, cases=json.dumps(cases), **arrays)
