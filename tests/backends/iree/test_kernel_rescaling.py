"""The kernels' shorter rescalings, against gemmlowp's two roundings and f32 in plain NumPy."""

import math
import re

import numpy as np
import pytest
from kernel_cases import Layers, runnable
from xdsl.dialects.builtin import f32, i8, i32, i64
from xdsl.dialects.math import RoundEvenOp

from quantdialect.builder.emitter import Indexed, whole
from quantdialect.semantics.fixed_point import apply_scale

from effort import ROUNDS

pytest.importorskip("iree.compiler")

NAMES = ["avx512vnni", "avx2"]
CHANNELS = 21
WIDE_COMPARISON = re.compile(r"arith.cmpi.*vector<\d+xi64>")


def twice_rounded(x, mantissa, shift):
    high = (x.astype(np.int64) * mantissa + (1 << 30)) >> 31
    mask = (1 << (shift - 31)) - 1
    return (high >> (shift - 31)) + ((high & mask) > (mask >> 1) + (high < 0))


def scaled(emit, x, mantissa, shift, double_rounding=True):
    tables = (emit.constant(n, i32) if isinstance(n, int) else n for n in (mantissa, shift))
    wide = (emit.convert(value, i64) for value in (x, *tables))
    return emit.convert(apply_scale(emit, *wide, double_rounding=double_rounding), i32)


class Rescalings(Layers):
    def sums(self):
        """Every number from -2,000 to 2,000 in each channel, so that every tie is among them."""
        steps = np.arange(-2000, 2001)
        x = np.stack([steps // 64, steps % 64], 1).astype(np.int8)
        self.matmul(x, np.tile(np.int8([[64], [1]]), CHANNELS))
        self.names.pop()
        return self.results.pop(), self.expected.pop()

    def columns(self, *tables):
        return [Indexed(self.constant(table), [1]) for table in tables]

    def fixed_point(self, shifts, zero, least, largest_bias=99, double_rounding=True):
        total, sums = self.sums()
        bias = self.random.integers(-largest_bias, largest_bias, CHANNELS, np.int32, True)
        mantissa = self.random.integers(2**30, 2**31, CHANNELS, np.int32)
        bias[0], mantissa[1:4] = largest_bias, (0, 2**30, 2**31 - 1)
        shift = np.resize(np.int32(shifts), CHANNELS)

        def body(emit, x, bias, mantissa, shift):
            steps = scaled(emit, emit.add(x, bias), mantissa, shift, double_rounding)
            return emit.max(emit.add(steps, zero), least)

        x, wide = sums + bias, shift.astype(np.int64)
        if double_rounding:
            steps = twice_rounded(x, mantissa, wide)
        else:
            steps = (x.astype(np.int64) * mantissa + (1 << wide - 1)) >> wide
        result = self.emit.elementwise(total, i32, body, *self.columns(bias, mantissa, shift))
        expected = np.maximum(steps.astype(np.int32) + np.int32(zero), least)
        self.expect(f"shifts {shifts}, {zero} from {least}", result, expected)

    def floats(self, largest, zero, low, high):
        total, sums = self.sums()
        factor = self.random.uniform(0.01, 0.1, CHANNELS).astype(np.float32)
        factor[:2] = 0.5, largest

        def body(emit, x, factor):
            steps = emit.apply(RoundEvenOp, emit.mul(emit.convert(x, f32), factor))
            return emit.convert(emit.clamp(emit.add(steps, zero), low, high), i8, low < 0)

        expected = np.clip(np.rint(sums.astype(np.float32) * factor) + zero, low, high)
        result = self.emit.elementwise(total, i8, body, *self.columns(factor))
        self.expect(f"factors to {largest}", result, expected.astype(np.int32).astype(np.int8))

    def residual(self, scales, zeros, least, is_maximum=False):
        """TFLite's ADD, on every pair of codes."""
        a, b = np.indices((256, 256)).astype(np.int8)
        unit = 2 * max(scales[:2])
        reals = map(math.frexp, (scales[0] / unit, scales[1] / unit, unit / scales[2] / 2**20))
        factors = [(round(fraction * 2**31), 31 - exponent) for fraction, exponent in reals]

        def body(emit, *codes):
            steps = (emit.sub(emit.convert(x, i32), z) for x, z in zip(codes, zeros, strict=False))
            terms = zip(steps, factors, strict=False)
            combine = emit.max if is_maximum else emit.add
            total = combine(*(scaled(emit, emit.shift_left(x, 20), *by) for x, by in terms))
            code = emit.add(scaled(emit, total, *factors[2]), zeros[2])
            return emit.convert(emit.clamp(code, least, 127), i8)

        terms = zip((a, b), zeros, factors, strict=False)
        terms = (twice_rounded(x.astype(np.int64) - zero << 20, *by) for x, zero, by in terms)
        total = (np.maximum if is_maximum else np.add)(*terms)
        expected = np.clip(twice_rounded(total, *factors[2]) + zeros[2], least, 127)
        result = self.emit.elementwise(self.argument(a), i8, body, whole(self.argument(b)))
        self.expect(f"add of {scales}", result, expected.astype(np.int8))


@pytest.mark.long(name="avx2")
@pytest.mark.parametrize("name", NAMES)
def test_short_rescalings_keep_every_tie(name, monkeypatch):
    layers = Rescalings()
    layers.fixed_point(range(32, 39), -128, -128)
    layers.fixed_point(range(32, 39), 5, 4)
    layers.fixed_point([31, 33, 59], -7, -(2**31))
    layers.fixed_point([24, 31, 40], 3, -100, double_rounding=False)
    layers.floats(3.0, -5, -128, 100)
    layers.floats(1e30, 131, 0, 255)
    layers.check(monkeypatch, runnable(name))
    assert not WIDE_COMPARISON.search(layers.text)
    assert "roundeven" not in layers.text


def test_sums_that_wrap_or_fill_64_bits(monkeypatch):
    layers = Rescalings()
    layers.fixed_point([33, 40], -128, -128, largest_bias=2**31 - 1)
    layers.fixed_point([32, 62], 9, -128, largest_bias=2**30)
    layers.fixed_point([31, 62], 100, 100, largest_bias=2**29)
    layers.check(monkeypatch, runnable("avx2"))


def test_a_channel_without_a_multiplier_keeps_its_sign(monkeypatch):
    layers = Rescalings()
    total, sums = layers.sums()
    bias, mantissa = np.arange(CHANNELS, dtype=np.int32) + 9, np.int32(np.arange(CHANNELS) << 26)

    def body(emit, x, bias, mantissa):
        x, mantissa = (emit.convert(value, i64) for value in (emit.add(x, bias), mantissa))
        nudges = (emit.constant(nudge, i64) for nudge in (-1 << 33, 1 << 33))
        nudge = emit.select(emit.compare("slt", x, 0), *nudges)
        return emit.convert(emit.shift_right(emit.add(emit.mul(x, mantissa), nudge), 34), i32)

    x = (sums + bias).astype(np.int64)
    expected = x * mantissa + np.where(x < 0, -1 << 33, 1 << 33) >> 34
    result = layers.emit.elementwise(total, i32, body, *layers.columns(bias, mantissa))
    layers.expect("away from zero", result, expected.astype(np.int32))
    layers.check(monkeypatch, runnable("avx2"))
    assert not WIDE_COMPARISON.search(layers.text)


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_residual_adds_on_every_pair_of_codes(seed, monkeypatch):
    layers = Rescalings(seed)
    layers.matmul(layers.codes("i1", 2, 4), layers.codes("i1", 4, 2))
    for least in (-128, -128, -20, 3):
        zeros = layers.random.integers(-128, 128, 3).tolist()
        layers.residual(layers.random.uniform(0.01, 0.2, 3).tolist(), zeros, least)
    # Half of these are ties, and the next is no plane.
    layers.residual([0.25, 0.25, 0.5], [0, 0, 0], -128)
    layers.residual([0.03, 0.07, 0.05], [1, 2, 3], -128, is_maximum=True)
    layers.check(monkeypatch, runnable(NAMES[seed % 2]))
    kernels = layers.text.split("func.func")
    assert 1 <= sum("xi64>" in kernel for kernel in kernels) <= 3
