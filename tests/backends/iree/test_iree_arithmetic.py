"""Floats and their functions on the IREE engine, against NumPy's and ml_dtypes' own."""

import ml_dtypes
import numpy as np
import pytest

from support import Function, assert_same, tensor

pytest.importorskip("iree.compiler")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SPECIAL = [0, -0.0, 1, -1, 2, -2, 3, 8, 0.5, -0.5, 1e-20, -1e-42, 1e-42, 88.9, 8000, -1e13, 1000]
SPECIAL += [np.inf, -np.inf, np.nan]
FUNCTIONS = {
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "cbrt")},
    **{name: getattr(np, name) for name in ("exp2", "expm1", "log", "log1p", "log2", "log10")},
    **{"asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh, "powf": np.power},
}
EXTREMA = {"maxnumf": np.fmax, "minnumf": np.fmin}


@pytest.mark.parametrize(
    ("dtype", "more"), [(np.float32, {"atan2": np.arctan2}), (np.float64, EXTREMA)]
)
def test_functions_are_right_to_the_last_bits(dtype, more):
    random = np.random.default_rng(0)
    wide = random.choice([-1, 1], 312) * 10 ** random.uniform(-8, 6, 312)
    x = np.concatenate([np.repeat(SPECIAL, 20), random.normal(0, 2, 312), wide]).astype(dtype)
    y = np.concatenate([np.tile(SPECIAL, 20), random.normal(0, 2, 624)]).astype(dtype)
    function, functions = Function(), FUNCTIONS | more
    a, b = function.argument(x), function.argument(y)
    for name, reference in functions.items():
        operands = ", ".join([a.name, b.name][: reference.nin])
        expected = reference(*np.longdouble([x, y])[: reference.nin]).astype(dtype)
        dialect = "arith" if name in EXTREMA else "math"
        function.expect(function.op(f"{dialect}.{name} {operands} : {a.type}", a.type), expected)
    results = function.run("iree")
    for name, actual, expected in zip(functions, results, function.expected, strict=True):
        # The logarithm of an f64 power is itself only an f64.
        units = {"atan2": 64, "powf": 1024 if dtype == np.float64 else 1}.get(name, 8)
        limits = np.finfo(dtype)
        np.testing.assert_allclose(
            actual, expected, units * limits.eps, limits.smallest_subnormal, err_msg=name
        )
        is_whole = (expected == np.rint(expected)) & np.isin(x, [2, 3, 8, 1000]) & (expected < 1e9)
        if name in ("powf", "exp2", "log2", "log10", "cbrt"):
            assert_same(actual[is_whole], expected[is_whole], name)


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
