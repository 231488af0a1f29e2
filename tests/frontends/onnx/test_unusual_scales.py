"""QuantizeLinear and DequantizeLinear with parameters that a type cannot hold as they are."""

import ml_dtypes
import numpy as np
from quantized_graphs import QuantizedGraph

import quantdialect

from support import assert_same

VALUES = np.float32([[0, -0.0, 1.5, -2.5, np.nan, np.inf, 1e-30]] * 4)


def test_scales_that_are_zero_negative_or_infinite(tmp_path, engine):
    graph = QuantizedGraph()
    x, scales = graph.input(VALUES), np.float32([0, -0.0, -0.5, 1])
    zeros = np.int8([0, 3, -2, 1])
    # A constant scale may come with a zero point that is known only at run time.
    for zero_points in (zeros, graph.input(zeros)):
        codes = graph.output("QuantizeLinear", x, scales, zero_points, axis=0)
        graph.output("DequantizeLinear", codes, scales + 0, zero_points, axis=0)
    codes = graph.output("QuantizeLinear", x, np.float32(0), np.uint8(7))
    graph.output("DequantizeLinear", codes, np.float32([-2]), np.uint8([7]))
    codes = graph.output("QuantizeLinear", x, np.float32(np.inf), np.uint8(7))
    graph.output("DequantizeLinear", codes, np.float32(np.inf), np.uint8(7))
    for name, actual, expected in graph.compared(tmp_path, engine):
        assert_same(actual, expected, name)


def test_per_axis_parameters_on_a_dynamic_axis(tmp_path):
    graph = QuantizedGraph()
    x, scales = graph.input(VALUES, ["rows", "columns"]), np.float32([1, 0.5, 2, 3])
    for parameters in (scales, graph.input(scales)):
        codes = graph.output("QuantizeLinear", x, parameters, axis=0)
        graph.output("DequantizeLinear", codes, parameters, axis=0)
    dynamic = quantdialect.Program(quantdialect.load(graph.save(tmp_path))).run([VALUES, scales])
    for actual, (name, _, expected) in zip(dynamic, graph.compared(tmp_path), strict=True):
        assert_same(actual, expected, name)


def test_nan_becomes_the_largest_float4(tmp_path):
    """As ONNX's description of its float4 casts says. ONNX Runtime has no kernel for it."""
    graph, zero = QuantizedGraph(opset=23), np.array(0, ml_dtypes.float4_e2m1fn)
    x = graph.input(VALUES[0])
    for scale in (np.float32(-1), graph.input(np.float32(-1))):
        graph.output("QuantizeLinear", x, scale, zero)
    for codes in graph.run(tmp_path):
        assert_same(codes.astype(np.float32), [-0.0, 0, -1.5, 2, 6, -6, -0.0])
