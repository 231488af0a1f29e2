"""Grids found at run time, and integer products, give ONNX Runtime's bits."""

import numpy as np
import pytest
from quantized_graphs import QuantizedGraph, random_codes, random_scales

from support import assert_same

PAIRS = [("u1", "u1"), ("u1", "i1"), ("i1", "i1")]


def check(graph, folder, engine):
    for name, actual, expected in graph.compared(folder, engine):
        assert_same(actual, expected, name)


def test_dynamic_quantize_linear(tmp_path, engine):
    graph, random = QuantizedGraph(), np.random.default_rng(0)
    spread = random.standard_normal((3, 500)).astype("f4")
    ties = np.arange(-127, 384, dtype="f4") / 2
    for x in (spread, np.abs(spread), -np.abs(spread) - 1, spread * 0, ties, np.float32(-3)):
        graph.output("DynamicQuantizeLinear", graph.input(x), results=3)
    check(graph, tmp_path, engine)


@pytest.mark.long(engine="iree")
def test_matmul_integer(tmp_path, engine):
    graph, random = QuantizedGraph(), np.random.default_rng(1)
    for lhs, rhs in PAIRS:
        # ONNX Runtime's own products of uint8 and int8 saturate on some processors.
        b = random_codes(random, rhs, 9, 4, bound=63 if rhs == "i1" else None)
        a, a_zero = (graph.input(random_codes(random, lhs, *shape)) for shape in ((2, 3, 9), ()))
        columns = random_codes(random, rhs, 4)
        graph.output("MatMulInteger", a, b)
        graph.output("MatMulInteger", a, b, a_zero, columns)
        graph.output("MatMulInteger", a, graph.input(b), a_zero, graph.input(columns))
    graph.output("MatMulInteger", a, np.stack([b, -b]), np.int8([3]), np.int8(-2))
    graph.output("MatMulInteger", graph.input(random_codes(random, "i1", 9)), b, a_zero)
    check(graph, tmp_path, engine)


def test_a_zero_point_for_each_row(tmp_path):
    """ONNX defines it, and ONNX Runtime refuses it."""
    graph, random = QuantizedGraph(), np.random.default_rng(2)
    a, b, zeros = (random_codes(random, "u1", *shape) for shape in ((3, 3), (3, 3), (3,)))
    graph.output("MatMulInteger", graph.input(a), b, zeros)
    assert_same(graph.run(tmp_path)[0], (a.astype(int) - zeros[:, None]) @ b)


def test_conv_integer(tmp_path, engine):
    graph, random = QuantizedGraph(), np.random.default_rng(3)
    x, zero = (graph.input(random_codes(random, "u1", *shape)) for shape in ((2, 4, 6, 5), ()))
    w, w_zero = random_codes(random, "u1", 6, 2, 3, 2), np.uint8(131)
    graph.output("ConvInteger", x, w, group=2)
    graph.output("ConvInteger", x, w, zero, w_zero, group=2, pads=[1, 0, 2, 1], strides=[2, 1])
    graph.output("ConvInteger", x, graph.input(w), zero, w_zero, group=2, auto_pad="SAME_LOWER")
    graph.output("ConvInteger", x, w, np.uint8(9), group=2, pads=[1] * 4, dilations=[2, 1])
    check(graph, tmp_path, engine)


def test_the_merged_forms(tmp_path, engine):
    graph, random = QuantizedGraph(), np.random.default_rng(4)
    x = graph.input(random.standard_normal((2, 3, 16)).astype("f4"))
    b, scales = random_codes(random, "u1", 16, 5), random_scales(random, 5)
    zeros, bias = random_codes(random, "u1", 5), random_scales(random, 5, around=1)
    a, a_scale, a_zero = graph.node("DynamicQuantizeLinear", x, results=3)
    graph.output("com.microsoft.DynamicQuantizeMatMul", x, b, scales, zeros, bias)
    graph.output("com.microsoft.DynamicQuantizeMatMul", x, b, scales[0])
    graph.output("com.microsoft.MatMulIntegerToFloat", a, b, a_scale, scales, a_zero, zeros, bias)
    check(graph, tmp_path, engine)
