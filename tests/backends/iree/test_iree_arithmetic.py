"""Floats and their functions on the IREE engine, against NumPy's and ml_dtypes' own."""

import math

import ml_dtypes
import numpy as np
import pytest

from support import Function, assert_same, tensor

pytest.importorskip("iree.compiler")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SPECIAL = [0, -0.0, 1, -1, 2, -2, 3, 8, 0.5, -0.5, 1e-20, -1e-42, 1e-42, 88.9, 8000, -1e13, 1000]
# In f32 and in f64, these come closest to a multiple of pi / 2.
SPECIAL += [np.inf, -np.inf, np.nan, 16367173 * 2.0**72, 6381956970095103 * 2.0**797]
NAMED_AS_IN_NUMPY = (
    "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh "
    "exp exp2 expm1 log log1p log2 log10 cbrt"
)
FUNCTIONS = {name: getattr(np, name) for name in NAMED_AS_IN_NUMPY.split()}
FUNCTIONS |= {"powf": np.power, "erf": np.frompyfunc(math.erf, 1, 1)}
EXTREMA = {"maxnumf": np.fmax, "minnumf": np.fmin}


def operands_of_every_size(dtype, count=2000):
    """Among them are those whose exponentials and powers span the type's whole range."""
    random, reach = np.random.default_rng(0), 1.2 * np.log(np.finfo(dtype).max)
    any_bits = np.frombuffer(random.bytes(2 * count * dtype().itemsize), dtype).reshape(2, -1)
    bases, logarithms = random.uniform(0.5, 2, count), random.uniform(-reach, reach, count)
    pairs = [
        np.reshape(np.meshgrid(SPECIAL, SPECIAL), (2, -1)),
        any_bits,
        random.normal(0, 2, (2, count)),
        [logarithms, random.integers(-9, 9, count)],
        [bases, logarithms / np.log(bases)],
    ]
    return np.concatenate(pairs, axis=1).astype(dtype)


@pytest.mark.parametrize(("dtype", "more"), [(np.float32, {}), (np.float64, EXTREMA)])
def test_functions_are_right_to_the_last_bits(dtype, more):
    x, y = operands_of_every_size(dtype)
    function, functions = Function(), FUNCTIONS | more
    a, b = function.argument(x), function.argument(y)
    for name, reference in functions.items():
        operands = ", ".join([a.name, b.name][: reference.nin])
        expected = reference(*np.longdouble([x, y])[: reference.nin]).astype(dtype)
        dialect = "arith" if name in EXTREMA else "math"
        function.expect(function.op(f"{dialect}.{name} {operands} : {a.type}", a.type), expected)
    results = function.run("iree")
    for name, actual, expected in zip(functions, results, function.expected, strict=True):
        units = 1 if name in ("powf", "exp") else 6
        is_ordinary = np.isfinite(expected)
        assert_same(actual[~is_ordinary], expected[~is_ordinary], name)
        np.testing.assert_array_max_ulp(actual[is_ordinary], expected[is_ordinary], units)
        is_whole = (expected == np.rint(expected)) & np.isin(x, [2, 3, 8, 1000]) & (expected < 1e9)
        if name in ("powf", "exp2", "log2", "log10", "cbrt"):
            assert_same(actual[is_whole], expected[is_whole], name)


def test_erf_in_f32_is_within_one_unit_and_ends_at_one():
    x = np.float32([*np.linspace(-4.5, 4.5, 100_001), *np.nextafter(np.float32([1, 4]), 0), 1, 4])
    function = Function()
    a = function.argument(x)
    function.expect(function.op(f"math.erf {a.name} : {a.type}", a.type))
    (actual,) = function.run("iree")
    np.testing.assert_array_max_ulp(actual, FUNCTIONS["erf"](x).astype(np.float32), 1)
    assert (np.abs(actual) <= 1).all()
    assert (np.abs(actual[np.abs(x) >= 4]) == 1).all()


def test_integer_powers_of_narrow_and_wide_floats():
    function = Function()
    n = function.argument(np.int32([-1, 3, 0, -1074]))
    for dtype in (ml_dtypes.bfloat16, np.float64):
        x = function.argument(np.array([0, -1.5, np.nan, 2], dtype))
        power = function.op(f"math.fpowi {x.name}, {n.name} : {x.type}, {n.type}", x.type)
        function.expect(power, np.array([np.inf, -3.375, 1, 2.0**-1074], dtype))
    function.check("iree")


def test_functions_in_a_generated_kernel_have_the_same_bits():
    def results(with_kernels):
        function = Function()
        for dtype in (np.float32, np.float64):
            x = function.argument(operands_of_every_size(dtype, 100)[0])
            for name in ("tan", "exp"):
                function.expect(function.op(f"math.{name} {x.name} : {x.type}", x.type))
        if with_kernels:
            codes = np.arange(16, dtype="i1").reshape(4, 4)
            a, w = function.argument(codes), function.constant(codes)
            start = function.constant(np.zeros((4, 4), "i4"))
            text = f"ins({a.name}, {w.name} : {a.type}, {w.type}) outs({start.name} : {start.type})"
            function.expect(function.op(f"linalg.matmul {text} -> {start.type}", start.type))
        return function.run("iree")

    for actual, expected in zip(results(True), results(False), strict=False):
        assert_same(actual, expected)


NARROW = {
    "f8E4M3": ml_dtypes.float8_e4m3,
    "f8E3M4": ml_dtypes.float8_e3m4,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "f8E4M3B11FNUZ": ml_dtypes.float8_e4m3b11fnuz,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
    "f6E2M3FN": ml_dtypes.float6_e2m3fn,
    "f6E3M2FN": ml_dtypes.float6_e3m2fn,
}


def test_every_narrow_float_converts_both_ways():
    function = Function()
    for name, dtype in NARROW.items():
        codes = np.arange(1 << ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)
        values = codes.astype(np.float32)
        finite = np.unique(values[np.isfinite(values)])
        ties = finite[:-1] / 2 + finite[1:] / 2
        near = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
        x = np.concatenate([finite, ties, *near, np.float32([-0.0, 1e-30, -1e-30, 3e38, -np.inf])])
        narrow = function.argument(codes, tensor(codes.shape, name))
        wide = narrow.with_element("f32")
        text = f"arith.extf {narrow.name} : {narrow.type} to {wide}"
        function.expect(function.op(text, wide), values)
        real = function.argument(x)
        text = f"arith.truncf {real.name} : {real.type} to {real.with_element(name)}"
        function.expect(function.op(text, real.with_element(name)), x.astype(dtype))
    function.check("iree")
