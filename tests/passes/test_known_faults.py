"""Inputs on which other quantizers have been wrong, with the right values."""

import math

import numpy as np
import pytest

import quantdialect

from support import Function, opt, opt_command, uniform

INF = math.inf


def test_values(engine):
    f = Function()

    def qcast(x, type, expected):
        f.expect(f.cast("qcast", f.argument(x), type), expected)

    def dcast(codes, type, expected):
        f.expect(f.cast("dcast", f.cast("scast", f.argument(codes), type), "f32"), expected)

    def tensorflow(x, low, high, bits, expected):
        value = f.argument(np.float32(x))
        grid = f"{{min = {low} : f32, max = {high} : f32, num_bits = {bits}}}"
        op = f'"tf.FakeQuantWithMinMaxArgs"({value.name}) {grid} : ({value.type}) -> {value.type}'
        f.expect(f.op(op, value.type), np.float32(expected))

    # 16-bit bounds and sums computed in f16.
    qcast(np.float16([4096, 65504]), uniform("i16", "f16", 2, 15), [2063, 32767])
    # The zero point added before rounding.
    qcast(np.float32([0.5, 1.5, 2.5, -0.5]), uniform("i8", "f32", 1, 1), [1, 3, 3, 1])
    # Rank 0 refused.
    dcast(np.int8(7), uniform("i8", "f32", 0.5, 3), 2.0)
    # An f16 path that truncates.
    qcast(np.float16([2.6, -2.6, 5.5]), uniform("i8", "f16", 1, 0), [3, -3, 6])
    qcast(np.float16([2.6, -2.6, 5.5]), uniform("i16", "f16", 1, 0), [3, -3, 6])
    # The conversion to an integer before the clamp.
    qcast(np.float32([INF, -INF, 1e30, math.nan]), uniform("u8", "f32", 1, 133), [255, 0, 255, 0])
    # Signedness lost in signless IR.
    dcast(np.uint8([0, 200, 255]), uniform("u8", "f32", 0.5, 200), [-100, 0, 27.5])
    # A zero point of 300 wrapped to 44.
    qcast(np.float32([-100]), uniform("u8", "f32", 1, 300), [200])
    # The nudged zero point rounded to even.
    tensorflow([2.579, -0.6], -0.5, 2.5, 4, np.float32([12, -3]) * np.float32(0.2))
    # Zero not kept exactly.
    tensorflow([0], -25.0, 20.0, 8, [0])
    # The scales of blocks interleaved.
    blocks = uniform("i8", "f32", [[1, 10, 100]], [[0, 1, 2]], "{1:2}")
    dcast(np.full((1, 6), 5, np.int8), blocks, [[5, 5, 40, 40, 300, 300]])
    f.check(engine)


def test_a_pair_is_not_folded_away():
    f = Function()
    quantized = f.cast("qcast", f.argument(np.float32([0.3, 300])), uniform("i8", "f32", 1, 0))
    f.expect(f.cast("dcast", quantized, "f32"), [0, 127])
    f.check("numpy", "--canonicalize", "--cse")


def test_no_quantized_type_is_left_behind():
    f, type = Function(), uniform("i8", "f32", 0.5, 1)
    weights = f.cast("qcast", f.constant(np.float32([1, 2])), type)
    f.expect(weights)
    f.expect(f.cast("scast", weights, "i8"))
    f.expect(f.cast("dcast", f.argument(np.int8([1, 2]), f"tensor<2x{type}>"), "f32"))
    assert "quant" not in opt(str(f), "--quant-to-arith")


@pytest.mark.parametrize(
    ("shape", "axis", "message"),
    [
        ((4, 2), 1, "has 3 scales, but dimension 1 of tensor<4x2xf32> has size 2"),
        ((3,), 1, "quantizes dimension 1, but tensor<3xf32> has rank 1"),
    ],
)
def test_the_count_of_scales_is_checked(shape, axis, message):
    f, type = Function(), uniform("i8", "f32", [1, 2, 3], [0, 0, 0], axis)
    f.expect(f.cast("qcast", f.argument(np.zeros(shape, np.float32)), type))
    assert f"<stdin>:2:7: error: 'quant.qcast' {message}\n" in opt_command(stdin=str(f)).err


def test_a_scale_is_printed_with_enough_digits():
    printed = opt("func.func private @f(!quant.uniform<u8:f32, 0.0078431372549019607>)")
    (type,) = quantdialect.parse(printed).ops.first.function_type.inputs
    assert type.scale == 0.0078431372549019607
