"""Dynamic sizes at which ONNX Runtime takes another kernel, or a window no longer fits."""

import itertools

import numpy as np
import pytest
from quantized_graphs import QuantizedGraph, random_codes, session

import quantdialect

from support import assert_same

ENGINES = ["numpy", pytest.param("iree", marks=pytest.mark.long)]


def grid(scale, zero_point):
    return np.float32(scale), np.uint8(zero_point)


def dynamic_program(graph, folder, engine="numpy"):
    """A module has no fixed sizes to fall back on."""
    module = quantdialect.load(graph.save(folder), runtime="onnxruntime")
    return quantdialect.Program(module, engine=engine)


@pytest.mark.parametrize("engine", ENGINES)
def test_an_average_whose_window_is_the_whole_image(tmp_path, engine):
    g, random = QuantizedGraph(), np.random.default_rng(0)
    x = g.input(np.zeros((), "u1"), ["n", 8, "h", "w"])
    for stride, after, counts in [(1, 0, 0), (2, 0, 0), (2, 0, 1), (1, 2, 1)]:
        window = {"kernel_shape": [2 + after, 2], "strides": [stride] * 2, "pads": [0, 0, after, 0]}
        image = g.node("DequantizeLinear", x, *grid(0.1, 9))
        mean = g.node("AveragePool", image, count_include_pad=counts, **window)
        g.output("QuantizeLinear", mean, *grid(0.1, 9))
    program = dynamic_program(g, tmp_path, engine)
    peer = session(g.model().SerializeToString(), is_optimized=True)
    for image in itertools.product([2, 3, 4], repeat=2):
        codes = random_codes(random, "u1", 9, 8, *image)
        for ours, theirs in zip(program(codes), peer.run(None, {x: codes}), strict=True):
            assert_same(ours, theirs)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("shapes", [(["n", 1], ["n", "m"]), (["n", "m"], ["n", "m"])])
def test_the_order_of_addends_at_sizes_of_one(tmp_path, engine, shapes):
    g, random = QuantizedGraph(), np.random.default_rng(0)
    a, b = (g.input(np.zeros((), "u1"), shape) for shape in shapes)
    # With these scales many sums are ties.
    operands = a, *grid(0.07, 101), b, *grid(0.03, 120), *grid(0.1, 130)
    g.output("com.microsoft.QLinearAdd", *operands)
    program, peer = dynamic_program(g, tmp_path, engine), session(g.model().SerializeToString())
    for n, m in [(1, 1)] * 200 + [(1, 999), (999, 1), (30, 30)]:
        sizes = ([{"n": n, "m": m}.get(size, size) for size in shape] for shape in shapes)
        codes = [random_codes(random, "u1", *shape) for shape in sizes]
        assert_same(program(*codes), peer.run(None, {a: codes[0], b: codes[1]})[0])


def test_a_window_that_does_not_fit_is_refused(tmp_path):
    g, same = QuantizedGraph(), grid(1, 0)
    x = g.input(np.zeros((), "u1"), [1, 1, "w"])
    halved = g.node("QLinearConv", x, *same, np.ones((1, 1, 2), "u1"), *same, *same, strides=[2])
    g.output("MaxPool", halved, kernel_shape=[3], strides=[2])
    program = dynamic_program(g, tmp_path)
    assert program(np.ones((1, 1, 6), "u1")).tolist() == [[[2]]]
    for width in (1, 5):
        with pytest.raises(quantdialect.QuantError, match="its window does not fit"):
            program(np.ones((1, 1, width), "u1"))
