"""Tables of scales are read and spelled in bulk, and still character for character as MLIR does."""

import numpy as np
import pytest
from xdsl.dialects.builtin import f32

import quantdialect

from support import FLOATS, opt, opt_command, outside, uniform


def hard_scales(dtype):
    """Random ones over the whole range, round ones, and the neighbours of those."""
    random = np.random.default_rng(0)
    decimals = [float(f"{d}e{p}") for d in (1, 7, 25, 123456, 999999) for p in range(-24, 3)]
    edges = np.concatenate([decimals, 2.0 ** np.arange(-60, 12), np.arange(1, 200) / 64])
    spread = np.concatenate([10 ** random.uniform(-18, 2, 3000), random.uniform(0, 0.1, 3000)])
    with np.errstate(over="ignore"):
        scales = np.concatenate([edges, spread, spread.astype(np.float32)]).astype(dtype)
    bits = scales.view(f"i{scales.itemsize}")
    scales = np.concatenate([bits, bits[: len(edges)] - 1, bits[: len(edges)] + 1]).view(dtype)
    with np.errstate(invalid="ignore"):
        scales = scales.astype(np.float64)
    return scales[(scales > 1e-37) & (scales < 1e4)]


def assert_spelled_as_mlir_does(type):
    text = f"func.func private @f() -> {type}"
    expected = outside("mlir-opt-22", stdin=text).out.split("\n")[1]
    assert opt(text).split("\n")[1].split(",") == expected.split(",")


def test_per_axis_scales():
    scales = hard_scales(np.float64)
    assert_spelled_as_mlir_does(uniform("i8", "f64", scales, np.arange(len(scales)) % 7 - 3, 0))


@pytest.mark.parametrize("expressed", FLOATS)
def test_block_scales(expressed):
    scales = np.resize(hard_scales(FLOATS[expressed]), (1100, 5, 3))
    zero_points = np.arange(scales.size).reshape(scales.shape) % 256
    assert_spelled_as_mlir_does(uniform("u8", expressed, scales, zero_points, "{0:1, 1:2, 2:4}"))


@pytest.mark.parametrize(
    "table",
    ["{{1.0, 2.0}, {3.0}}", "{{1.0}, 2.0}", "{1.0, {2.0}}", "{{1.0}}}", "{{1.0}", "{1.0}, {2.0}"],
)
def test_irregular_braces_are_refused(table):
    outcome = opt_command(stdin=f"func.func private @f(!quant.uniform<i8:f32:{{0:1}}, {table}>)")
    assert outcome.code == 1
    assert "<stdin>:1:" in outcome.err


def test_block_parameters_are_held_compactly():
    scales, zero_points = np.full((100, 10), 0.1), np.full((100, 10), 8)
    storage = quantdialect.Storage.unsigned(4)
    type = quantdialect.UniformQuantizedSubChannelType(storage, f32, scales, zero_points, {1: 32})
    assert len(type.packed_scales.data) + len(type.packed_zero_points.data) == 5 * 1000
    assert type.scale_array.tolist() == scales.astype(np.float32).tolist()
    assert type.zero_point_array.dtype == np.int64
