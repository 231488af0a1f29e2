"""`qcast` and `dcast` against the exact oracle."""

import functools
import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quantdialect
from quantdialect.params import Rounding
from quantdialect.semantics import rounding

import oracle
from effort import ROUNDS
from oracle import Codes
from support import FLOATS, Function, assert_same, uniform

# NumPy warns when it meets a signalling NaN, and these tests use every bit pattern.
pytestmark = pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning:test_casts")
SPECIAL = [0.0, -0.0, math.inf, -math.inf, math.nan, 1e30, -1e30, 1e-42, 6e-8]


def floats(values, expressed):
    with np.errstate(over="ignore"):
        return np.asarray(values, np.float64).astype(FLOATS[expressed])


def around_ties(steps, scale, expressed):
    """The floats on each side of `(step + 1/2) * scale` and of `step * scale`."""
    points = floats(np.concatenate([np.add(steps, 0.5), steps]) * scale, expressed)
    bits = points.view(f"u{points.itemsize}")
    return np.concatenate([bits - 1, bits, bits + 1]).view(points.dtype)


def expect_casts(function, x, codes, expressed, scales, zeros, blocks="", spread=None, **options):
    """Adds a qcast, a dcast of its codes, and the two as a pair."""
    mode, source = options.get("mode", "nearest_even"), options.get("source", function.argument)
    parameters = np.ravel(scales).tolist(), np.ravel(zeros).tolist()
    down = oracle.compute_format(expressed, codes, *parameters)
    up = oracle.compute_format(expressed, codes, *parameters, dequantizing=True)
    each = [
        np.broadcast_to((spread or np.asarray)(p), x.shape).ravel().tolist()
        for p in (scales, zeros)
    ]
    values = x.astype(np.float64).ravel().tolist()
    q = [oracle.quantize(*row, codes, down, mode) for row in zip(values, *each, strict=True)]
    y = [oracle.dequantize(*row, up, expressed) for row in zip(q, *each, strict=True)]

    type, value = uniform(codes, expressed, scales, zeros, blocks), source(x)
    attributes = f'{{rounding = "{mode}"}}'
    shared = function.cast("qcast", value, type, attributes)
    function.expect(shared, np.reshape(q, x.shape).astype(bool if codes.bits == 1 else int))
    for quantized in (shared, function.cast("qcast", value, type, attributes)):
        function.expect(function.cast("dcast", quantized, expressed), np.reshape(y, x.shape))


@st.composite
def grids(draw):
    expressed = draw(st.sampled_from(list(FLOATS)))
    bits = draw(st.sampled_from([8, 8, 16, 16, 4, 32]) | st.integers(1, 32))
    codes = Codes.of(draw(st.sampled_from("iu")) + str(bits))
    if bits > 2 and draw(st.booleans()):
        codes = codes._replace(low=codes.low + 1, high=codes.high - draw(st.integers(0, 2)))
    exponents = st.integers(-23, 14) if expressed == "f16" else st.integers(-132, 100)
    scale = math.ldexp(draw(st.floats(1, 2)), draw(st.integers(-8, 3) | exponents))
    inside = st.integers(codes.low, codes.high)
    zero_point = draw(st.just(0) | inside | inside | st.integers(-70_000, 70_000))
    steps = [code - zero_point for code in (codes.low, codes.high, draw(inside), draw(inside))]
    x = np.concatenate([around_ties([*steps, 0, -1], scale, expressed), floats(SPECIAL, expressed)])
    return x, codes, expressed, scale, zero_point, draw(st.sampled_from(list(oracle.MODES)))


def function_of(cases, constant=False):
    function = Function()
    source = function.constant if constant else function.argument
    for *case, mode in cases:
        expect_casts(function, *case, mode=mode, source=source)
    return function


@pytest.mark.slow
@settings(max_examples=400 * ROUNDS)
@given(grids())
def test_any_grid_on_numpy(case):
    function_of([case]).check()


@pytest.mark.slow
@settings(max_examples=100 * ROUNDS)
@given(grids())
def test_any_grid_when_folded(case):
    function_of([case], constant=True).check("numpy", "--fold-quant-constants=dcast")


def test_any_grid_on_iree():
    pytest.importorskip("iree.compiler")
    cases = []
    settings(max_examples=60 * ROUNDS)(given(grids())(lambda case: cases.append(case)))()
    function_of(cases).check("iree")


@functools.cache
def every_f16():
    function, x = Function(), np.arange(2**16, dtype=np.uint16).view(np.float16)
    for storage, scale, zero_point in [("i8", 0.3, -7), ("i16", 0.3, 15), ("u16", 1.7, 30001)]:
        codes = Codes.of(storage)
        format = oracle.compute_format("f16", codes, [scale], [zero_point])
        assert format == ("f16" if storage == "i8" else "f32")
        q = [oracle.quantize(v, scale, zero_point, codes, format) for v in x.tolist()]
        restored = {
            code: oracle.dequantize(code, scale, zero_point, format, "f16") for code in {*q}
        }
        type = uniform(storage, "f16", scale, zero_point)
        quantized = function.cast("qcast", function.argument(x), type)
        function.expect(quantized, q)
        function.expect(function.cast("dcast", quantized, "f16"), [restored[code] for code in q])
    return function


@pytest.mark.slow
def test_every_f16(engine):
    every_f16().check(engine)


def ties_in_every_mode(expressed):
    function = Function()
    steps = [*range(-4, 5), 2**22, 2**23 - 1, 2**23 + 1, -(2**23) - 1, 2**24 - 1]
    x = around_ties(steps, 1.0, expressed)
    for mode in oracle.MODES:
        # 25 bits are the most that keep an f32 in f32.
        expect_casts(
            function, x, Codes.of("i8" if x.itemsize == 2 else "i25"), expressed, 1.0, 0, mode=mode
        )
    return function


@pytest.mark.parametrize("expressed", FLOATS)
def test_floats_beside_ties_in_every_mode(expressed, engine):
    ties_in_every_mode(expressed).check(engine)


@pytest.mark.slow
def test_broken_rounding_is_noticed(monkeypatch):
    monkeypatch.setitem(rounding._NATIVE, Rounding.NEAREST_EVEN, rounding.math.RoundOp)
    for function in (ties_in_every_mode("f32"), every_f16()):
        with pytest.raises(AssertionError, match="Mismatched elements"):
            function.check()


def test_every_layout_of_parameters(engine):
    random, function = np.random.default_rng(1), Function()
    x = random.normal(0, 4, (4, 6, 8))

    def parameters(shape, codes):
        scales = random.uniform(0.1, 2, shape).astype(np.float16).astype(np.float64)
        return scales, random.integers(codes.low, codes.high + 1, shape)

    def dynamic(array):
        return function.argument(array, f"tensor<?x?x?x{expressed}>")

    for expressed, storage in [("f32", "i8"), ("f16", "u4"), ("f16", "i16")]:
        codes, values = Codes.of(storage), floats(x, expressed)
        source = dynamic if storage == "i8" else function.argument
        for axis in range(3):
            along = functools.partial(np.reshape, shape=[-1 if i == axis else 1 for i in range(3)])
            table = parameters(x.shape[axis], codes)
            expect_casts(function, values, codes, expressed, *table, axis, along, source=source)
        for blocks, sizes in [
            ("{1:2}", (4, 2, 8)),
            ("{0:1, 2:4}", (1, 6, 4)),
            ("{2:2, 0:2, 1:3}", (2, 3, 2)),
        ]:
            table = parameters(np.floor_divide(x.shape, sizes), codes)
            repeat = functools.partial(np.kron, b=np.ones(sizes, int))
            expect_casts(function, values, codes, expressed, *table, blocks, repeat, source=source)
    function.check(engine)


def test_scalars_rank_zero_dynamic_and_empty(engine):
    function = Function()
    for x, type in [
        (np.float32(2.6), "f32"),
        (np.float32(-7.4), "tensor<f32>"),
        (np.float32([[1, 2, 3.3]]), "tensor<?x3xf32>"),
        (np.zeros((0, 3), np.float32), "tensor<?x3xf32>"),
    ]:
        source = functools.partial(function.argument, type=type)
        expect_casts(function, np.asarray(x), Codes.of("u8"), "f32", 0.3, 100, source=source)
    function.check(engine)


def test_pieces_cover_a_large_tensor():
    x = np.random.default_rng(2).normal(0, 40, (3, 70_001)).astype(np.float32)
    function, scales = Function(), np.float32([0.5, 1, 3])
    type = uniform("i8", "f32", scales, [0, 0, 0], 0)
    expected = np.clip(np.rint(x / scales[:, None]), -128, 127)
    function.expect(function.cast("qcast", function.argument(x), type), expected)
    function.check()


def test_precision_sets_only_the_division(engine):
    function, type = Function(), uniform("i16", "f16", 0.3, 1)
    x = function.argument(np.float16([1000]))
    function.expect(function.cast("qcast", x, type), [3334])
    function.expect(function.cast("qcast", x, type, "{precision = f16}"), [3333])
    function.check(engine)


def test_the_pass_option_applies_where_the_op_names_no_mode():
    function, type = Function(), uniform("i8", "f32", 1, 1)
    x = np.float32([0.5, 1.5, 2.5, -0.5])
    for value in (function.argument(x), function.constant(x)):
        function.expect(function.cast("qcast", value, type), [2, 3, 4, 0])
        function.expect(function.cast("qcast", value, type, '{rounding = "down"}'), [1, 2, 3, 0])
    function.check("numpy", "--quant-to-arith=rounding=nearest_away")


@pytest.mark.parametrize("name", ["f8E4M3FN", "f8E5M2", "f4E2M1FN"])
def test_float_storage_saturates_as_ml_dtypes_rounds(name, engine):

    dtype = getattr(ml_dtypes, f"float{name[1]}_{name[2:].lower()}")
    largest = float(ml_dtypes.finfo(dtype).max)
    function = Function()
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    for x in (halves, halves.astype(np.float32) * np.float32(1 + 2**-20)):
        expressed = "f16" if x is halves else "f32"
        with np.errstate(all="ignore"):
            steps = np.clip(x / x.dtype.type(0.75), -largest, largest)
            # f4 has no NaN, so there it is the lowest code, as for integers.
            codes = (np.nan_to_num(steps, nan=-largest) if name[1] == "4" else steps).astype(dtype)
            restored = codes.astype(x.dtype) * x.dtype.type(0.75)
        quantized = function.cast("qcast", function.argument(x), uniform(name, expressed, 0.75, 0))
        function.expect(quantized, codes)
        function.expect(function.cast("dcast", quantized, expressed), restored)
    function.check(engine)


def test_casts_inside_regions_and_callees(engine):

    text = """
    !q = !quant.uniform<i8:f32, 0.5:1>
    func.func private @double(%q: tensor<2x!q>) -> tensor<2x!q> {
      %x = quant.dcast %q : tensor<2x!q> to tensor<2xf32>
      %y = arith.addf %x, %x : tensor<2xf32>
      %r = quant.qcast %y : tensor<2xf32> to tensor<2x!q>
      return %r : tensor<2x!q>
    }
    func.func @main(%q: tensor<2x!q>, %count: i32) -> tensor<2xf32> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = arith.index_cast %count : i32 to index
      %last = scf.for %i = %c0 to %n step %c1 iter_args(%a = %q) -> (tensor<2x!q>) {
        %b = func.call @double(%a) : (tensor<2x!q>) -> tensor<2x!q>
        scf.yield %b : tensor<2x!q>
      }
      %x = quant.dcast %last : tensor<2x!q> to tensor<2xf32>
      return %x : tensor<2xf32>
    }"""
    program = quantdialect.Program(quantdialect.parse(text), engine=engine)
    assert_same(program(np.int8([2, 41]), 3), [4, 63])


def test_a_product_in_f64_is_rounded_once_to_16_bits(engine):
    function = Function()
    for expressed, bits in [("f16", 11), ("bf16", 8)]:
        # Just beside a tie, by less than f32 can tell.
        tie = 2**29 + 2 ** (29 - bits)
        codes = [tie + offset for offset in (-1, 0, 1)]
        value = function.argument(np.int32(codes), "tensor<3xi31>")
        quantized = function.cast("scast", value, uniform("i31", expressed, 2**-20, 0))
        expected = [oracle.dequantize(code, 2**-20, 0, "f64", expressed) for code in codes]
        assert expected[1] < expected[2]
        function.expect(function.cast("dcast", quantized, expressed), expected)
    function.check(engine)
