"""The QOperator form gives ONNX Runtime's bits."""

import re

import numpy as np
import pytest
from quantized_graphs import QuantizedGraph, random_codes, random_scales, session

import quantdialect

from effort import ROUNDS
from support import assert_same, opt_command


class Cases(QuantizedGraph):
    def __init__(self, seed):
        super().__init__()
        self.random = np.random.default_rng(seed)

    def codes(self, dtype, *shape, bound=None):
        return random_codes(self.random, dtype, *shape, bound=bound)

    def grid(self, dtype, around=0.02):
        return random_scales(self.random, around=around), self.codes(dtype)

    def every_code(self, dtype, *shape):
        return self.input(np.arange(256).astype(dtype).reshape(shape or -1))

    def linear(self, op, *operands, **attributes):
        return self.output(f"com.microsoft.QLinear{op}", *operands, **attributes)


def add_binary(g, dtype):
    """Every pair of codes, and each way in which an operand can be repeated."""
    column, row = g.every_code(dtype, 256, 1), g.every_code(dtype, 1, 256)
    square = g.input(np.broadcast_to(g.feeds[column], (256, 256)).copy())
    for a, b in ((square, row), (column, row), (row, column)):
        # Scales in simple ratios put many sums next to a tie.
        tenths = [(np.float32(n / 10), g.codes(dtype)) for n in (1, 3, 6)]
        g.linear("Add", a, *tenths[0], b, *tenths[1], *tenths[2])
        g.linear("Add", a, *g.grid(dtype), b, *g.grid(dtype), *g.grid(dtype, 0.04))
    g.linear("Mul", column, *g.grid(dtype), row, *g.grid(dtype), *g.grid(dtype))
    g.linear("Mul", row, *tenths[0], g.codes(dtype), *tenths[1], *tenths[2])


def add_tables(g, dtype):
    x, matrix = g.every_code(dtype), g.every_code(dtype, 16, 16)
    lowest = np.array(np.iinfo(dtype).min, dtype)
    g.linear("Sigmoid", x, *g.grid(dtype, 0.05), np.float32(1 / 255), lowest)
    # At this scale, the last bits of the function decide codes.
    g.linear("Sigmoid", x, np.float32(1e-3), g.codes(dtype), np.float32(1 / 510), lowest)
    g.linear("LeakyRelu", x, *g.grid(dtype), *g.grid(dtype, 0.01))
    g.linear("LeakyRelu", x, np.float32(0.1), None, np.float32(0.02), g.codes(dtype), alpha=0.1)
    same, half = g.grid(dtype), (np.float32(0.1), g.codes(dtype))
    g.linear("Concat", *same, matrix, *same, matrix, *g.grid(dtype), axis=-1)
    g.linear("Concat", np.float32(0.2), g.codes(dtype), x, *half, axis=0)
    condition = g.input(g.random.random((16, 1)) < 0.5)
    g.linear("Where", condition, matrix, *same, g.codes(dtype, 16), *g.grid(dtype), *same)


def add_pools(g, dtype):
    x, same = g.input(g.codes(dtype, 2, 5, 9, 8)), g.grid(dtype)
    g.linear("GlobalAveragePool", x, *g.grid(dtype), *g.grid(dtype))
    g.linear("GlobalAveragePool", x, *same, *same, channels_last=1)
    for attributes in (
        {"kernel_shape": [2, 2], "strides": [2, 2]},
        {"kernel_shape": [9, 8]},
        {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1]},
        {"kernel_shape": [2, 3], "pads": [1, 1, 0, 1], "count_include_pad": 1, "channels_last": 1},
        {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": 1},
        {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1},
        {"kernel_shape": [2, 2], "strides": [2, 1], "auto_pad": "SAME_UPPER"},
    ):
        g.linear("AveragePool", x, *same, *same, **attributes)
    g.linear(
        "AveragePool", g.input(g.codes(dtype, 1, 2, 30)), *same, *g.grid(dtype), kernel_shape=[4]
    )


def add_softmax(g, dtype):
    shares = np.float32(1 / 256), np.array(np.iinfo(dtype).min, dtype)
    x = g.input(g.codes(dtype, 20, 7, 33))
    for attributes in (
        {"opset": 13},
        {"opset": 13, "axis": 1},
        {"opset": 11},
        {"opset": 11, "axis": 1},
    ):
        g.linear("Softmax", x, *g.grid(dtype, 0.04), *shares, **attributes)
    g.linear("Softmax", x, *g.grid(dtype, 2), *shares, opset=13)
    g.linear("Softmax", g.input(g.codes(dtype, 20_000, 5)), *g.grid(dtype), *shares, opset=13)


def add_layers(g, dtype):
    # ONNX Runtime's own products of uint8 and int8 saturate on some processors.
    image, filter = g.input(g.codes(dtype, 2, 4, 7, 6)), g.codes("i1", 6, 2, 3, 3, bound=63)
    scales, zeros, bias = random_scales(g.random, 6), np.zeros(6, "i1"), g.codes("i4", 6)
    x, y, rows = g.grid(dtype), g.grid(dtype, 0.1), g.input(g.codes(dtype, 5, 18))
    matrix, window = filter.reshape(6, 18), {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1]}
    at_run_time = [g.input(part) for part in (*x, filter, scales, zeros, *y, bias)]
    pruned = scales * np.float32([1, 0, -1, 1, 1, 1])
    for operands in (
        (*x, filter, scales, zeros, *y, bias),
        at_run_time,
        (*x, filter, pruned, zeros, *y),
    ):
        g.output("QLinearConv", image, *operands, **window)
    wrapping = np.int32([2**31 - 100, -(2**31) + 100] * 3)
    g.output("QLinearConv", image, *x, filter, scales, zeros, *y, wrapping, **window)
    g.output("QLinearMatMul", rows, *x, matrix.T, scales, zeros, *y)
    g.output("QLinearMatMul", rows, *at_run_time[:2], matrix.T, scales[0], np.int8(3), *y)
    batch = g.input(g.codes(dtype, 2, 18, 3))
    g.output("QLinearMatMul", rows, *x, batch, *g.grid(dtype), *g.grid(dtype, 0.3))
    gemm = "com.microsoft.QGemm"
    g.output(gemm, rows, *x, matrix, scales, zeros, bias, *y, transB=1, alpha=0.7)
    g.output(gemm, rows, *x, matrix, scales, zeros, bias, transB=1, alpha=0.7)
    g.output(gemm, rows, *x, matrix.T[:5], scales[0], np.int8(-2), None, *y, transA=1)


FAMILIES = [add_binary, add_tables, add_pools, add_softmax, add_layers]


@pytest.mark.long(engine="iree", add=add_pools)
@pytest.mark.long(engine="iree", add=add_softmax)
@pytest.mark.long(engine="iree", add=add_tables)
@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("add", FAMILIES, ids=lambda add: add.__name__)
def test_the_bits_are_onnx_runtimes(tmp_path, engine, add, seed):
    graph = Cases(seed)
    # Compiling takes most of the time, so IREE gets one type.
    for dtype in ("u1", "i1") if engine == "numpy" or ROUNDS > 1 else ("u1",):
        add(graph, dtype)
    for name, actual, expected in graph.compared(tmp_path, engine):
        assert_same(actual, expected, name)


@pytest.mark.parametrize("dtype", ["u1", "i1"])
def test_an_average_between_casts_counts_the_overhang_as_the_integer_kernel_does(tmp_path, dtype):
    g = Cases(0)
    for pads in ([0, 0, 0, 0], [1, 1, 1, 1]):
        grid, after = g.grid(dtype), (np.float32(0.03), g.codes(dtype, bound=40))
        x = g.node("DequantizeLinear", g.input(g.codes(dtype, 1, 3, 8, 6)), *grid)
        window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": pads}
        pooled = g.node("AveragePool", x, ceil_mode=1, count_include_pad=1, **window)
        g.output("QuantizeLinear", pooled, *after)
    expected = session(g.model().SerializeToString(), is_optimized=True).run(None, g.feeds)
    for ours, theirs in zip(g.run(tmp_path, runtime="onnxruntime"), expected, strict=True):
        assert_same(ours, theirs)
    assert (g.run(tmp_path)[0] != expected[0]).any()


def test_the_ops_become_qnn_ops_that_name_their_runtime(tmp_path):
    graph = Cases(0)
    for add in FAMILIES:
        add(graph, "u1")
    text = opt_command(graph.save(tmp_path)).out
    kinds = set(re.findall(r'qnn\.(\w+) .*runtime = "onnxruntime"', text))
    assert kinds == {"add", "mul", "activation", "softmax", "mean", "average_pool", "requantize"}
    assert {"conv", "matmul", "lookup"} <= set(re.findall(r"qnn\.(\w+) ", text))
    assert quantdialect.print_module(quantdialect.parse(text)) == text


@pytest.mark.parametrize(
    ("operands", "complaint"),
    [
        ((np.float32(0), np.uint8(0)), "one positive scale"),
        ((np.float32([1, 2]), np.uint8(0)), "one positive scale"),
        ((np.float32(1), np.int8(0)), "its input 2 must have the type of its input 0"),
        ((np.int32(1), np.uint8(0)), "its input 1 is a scale"),
    ],
)
def test_a_bad_grid_is_refused(tmp_path, operands, complaint):
    graph = Cases(0)
    graph.linear("Sigmoid", graph.every_code("u1"), *operands, *graph.grid("u1"))
    with pytest.raises(quantdialect.QuantError, match=f"QLinearSigmoid.*{complaint}"):
        graph.run(tmp_path)
