"""The `qnn` ops that pick among codes, against NumPy, on each engine and in C."""

import numpy as np
import pytest
from c_support import Build

import quantdialect

from support import Function, tensor

CHANNELS = ":1, {0.5, 0.25:1}"
TYPES = [("i8", CHANNELS), ("u8", CHANNELS), ("i4", ", 0.5"), ("u4", CHANNELS), ("u16", ", 0.5:3")]


def add_cases(function, storage, grid):
    bits, is_signed = int(storage[1:]), storage[0] == "i"
    element, lowest = f"!quant.uniform<{storage}:f32{grid}>", -(1 << bits - 1) * is_signed
    random = np.random.default_rng(bits)

    def argument(*shape):
        codes = random.integers(lowest, lowest + (1 << bits), shape)
        codes = codes.astype(f"{'int' if is_signed else 'uint'}{max(bits, 8)}")
        return function.argument(codes, tensor(shape, element)), codes

    def expect(name, operands, attributes, codes):
        names, types = (", ".join(column) for column in zip(*operands, strict=True))
        type = tensor(codes.shape, element)
        text = f"qnn.{name} {names} {{{attributes}}} : ({types}) -> {type}"
        function.expect(function.op(text, type), codes)

    (x, a), (y, b) = argument(2, 2, 9), argument(1, 2, 1)
    # The first window is all padding, and the last code is cropped.
    padded = np.pad(a, [(0, 0), (0, 0), (3, 0)], constant_values=lowest)[..., :-1]
    window = """layout = "NCW", window = array<i64: 2>, strides = array<i64: 3>,
                dilations = array<i64: 2>, padding = array<i64: 3, -1>"""
    expect("max_pool", [x], window, np.maximum(padded[..., :-2:3], padded[..., 2::3]))
    expect("reduce_max", [x], "axes = array<i64: 2>", a.max(2))
    expect("reduce_max", [x], "axes = array<i64: 0>, keep_axes = true", a.max(0, keepdims=True))
    expect("take", [x], "axes = array<i64: 2>, indices = [array<i64: 8, 0, 0>]", a[..., [8, 0, 0]])
    expect("maximum", [y, x], "", np.maximum(a, b))
    expect("minimum", [x, y], "", np.minimum(a, b))


@pytest.fixture(scope="module")
def function():
    function = Function()
    for storage, grid in TYPES:
        add_cases(function, storage, grid)
    return function


def test_on_each_engine(function, engine):
    function.check(engine)


def test_in_c(function, tmp_path):
    (build := Build(tmp_path)).add(quantdialect.parse(str(function)), [function.inputs])
    ((results,),) = build.run()
    assert [got.tolist() for got in results] == [want.tolist() for want in function.expected]
