"""The NumPy engine against Python's own arithmetic."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

import quantdialect
from quantdialect.interpreter.engine import Interpreter

from support import FLOATS, Function, assert_same, type_of


def elementwise(name, *arrays):
    f = Function()
    operands = ", ".join(f.argument(array).name for array in arrays)
    type = type_of(arrays[0])
    f.expect(f.op(f"{name} {operands} : {type}", type))
    return f.run()[0]


@pytest.mark.parametrize("name", ["cbrt", "atan", "asin", "acos", "sinh", "cosh", "asinh", "atanh"])
def test_functions_of_one_float(name):
    x = np.linspace(-0.99, 0.99, 41)
    expected = [getattr(math, name)(value) for value in x]
    np.testing.assert_allclose(elementwise(f"math.{name}", x), expected, rtol=1e-15)


def test_erf_is_rounded_correctly():
    x = np.float32([*np.linspace(-5, 5, 20001), *np.logspace(-40, 0, 200), -0.0, np.inf, np.nan])
    assert_same(elementwise("math.erf", x), np.float32([math.erf(value) for value in x]))


def test_remainder_has_the_sign_of_the_dividend():
    a, b = np.float32([5.5, -5.5, 5.5, -4, 1]), np.float32([2, 2, -2, 2, 0])
    assert_same(elementwise("arith.remf", a, b), [1.5, -1.5, 1.5, -0.0, np.nan])


def test_fma_rounds_once():
    # The exact sum is just below a tie of f32, and is that tie when rounded to f64.
    a, b, c = np.float32([[1 + 2**-23], [2**-24 * (1 - 2**-23)], [1 + 2**-23]])
    assert_same(elementwise("math.fma", a, b, c), c)

    a, b, noise = np.random.default_rng(0).normal(size=(3, 500))
    c = -a * b + noise * np.logspace(-20, 2, 500)
    exact = [Fraction(x) * Fraction(y) + Fraction(z) for x, y, z in zip(a, b, c, strict=True)]
    assert_same(elementwise("math.fma", a, b, c), [float(value) for value in exact])

    a, b, c = np.float32([[np.inf, -0.0, np.nan], [1, 1, 1], [1, -0.0, 1]])
    assert_same(elementwise("math.fma", a, b, c), [np.inf, -0.0, np.nan])


@pytest.mark.parametrize("bits", [8, 32, 64])
def test_bit_counts(bits):
    numbers = [0, 1, 6, 40, -1, -8, 2 ** (bits - 1) - 1, -(2 ** (bits - 1))]
    digits = [format(number % 2**bits, f"0{bits}b") for number in numbers]
    x = np.array(numbers, f"i{bits // 8}")
    assert_same(elementwise("math.ctlz", x), [bits - len(text.lstrip("0")) for text in digits])
    assert_same(elementwise("math.cttz", x), [bits - len(text.rstrip("0")) for text in digits])
    assert_same(elementwise("math.ctpop", x), [text.count("1") for text in digits])


def test_integer_powers():
    x, n = np.int32([[3, -2, 2, -1, -1, 1, 0], [4, 3, -1, -3, -2, -5, 0]])
    assert_same(elementwise("math.ipowi", x, n), [81, -8, 0, -1, 1, 1, 1])


def test_tests_of_floats():
    program = quantdialect.Program(
        quantdialect.parse("""func.func @main(%x: f32) -> (i1, i1, i1) {
          %a = math.isnan %x : f32
          %b = math.isinf %x : f32
          %c = math.isfinite %x : f32
          return %a, %b, %c : i1, i1, i1 }""")
    )
    assert_same([program(np.float32(x)) for x in (np.nan, -np.inf, 1)], np.eye(3))


def reduction(name, x, start):
    element = type_of(x).split("x")[-1][:-1]
    f = Function()
    terms, first = f.argument(x), f.constant(np.full(len(x), start, x.dtype))
    text = f"""linalg.reduce ins({terms.name} : {terms.type}) outs({first.name} : {first.type})
      dimensions = [1] (%a: {element}, %b: {element}) {{
        %c = {name} %a, %b : {element}
        linalg.yield %c : {element} }}"""
    f.expect(f.op(text, first.type))
    return f.run()[0]


@pytest.mark.parametrize("dtype", FLOATS.values())
@pytest.mark.parametrize(("name", "choose"), [("arith.maximumf", max), ("arith.minimumf", min)])
def test_minus_zero_is_less_than_zero(name, choose, dtype):
    pairs = list(itertools.product([-1.0, -0.0, 0.0, 2.0], repeat=2))
    expected = [choose(pair, key=lambda x: (x, math.copysign(1, x))) for pair in pairs]
    x = np.array([*pairs, (np.nan, 1), (1, np.nan)], dtype)
    expected += [np.nan, np.nan]
    assert_same(elementwise(name, *x.T), expected)
    assert_same(reduction(name, x, -np.inf if choose is max else np.inf), expected)


def test_a_narrow_sum_is_rounded_at_each_step():
    # 2048 + 1 is 2048 in f16.
    assert_same(reduction("arith.addf", np.ones((1, 2100), np.float16), 0), [2048])


_GATHER = """func.func @main(%x: tensor<?xf32>, %at: tensor<?xi64>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %has_some = arith.cmpi sgt, %n, %c0 : index
  cf.assert %has_some, "the table is empty"
  %first = tensor.extract %at[%c0] : tensor<?xi64>
  %zero = arith.constant 0 : i64
  %is_set = arith.cmpi ne, %first, %zero : i64
  cf.assert %is_set, "the first index is 0"
  %m = tensor.dim %at, %c0 : tensor<?xi64>
  %e = tensor.empty(%m) : tensor<?xf32>
  %y = linalg.generic {iterator_types = ["parallel"],
      indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>]}
      ins(%at : tensor<?xi64>) outs(%e : tensor<?xf32>) {
  ^bb0(%a: i64, %o: f32):
    %limit = arith.constant 100 : i64
    %is_small = arith.cmpi slt, %a, %limit : i64
    cf.assert %is_small, "an index is huge"
    %i = arith.index_cast %a : i64 to index
    %v = tensor.extract %x[%i] : tensor<?xf32>
    linalg.yield %v : f32
  } -> tensor<?xf32>
  return %y : tensor<?xf32>
}"""


@pytest.mark.parametrize(
    ("size", "indices", "message"),
    [
        (0, [1], ":5:3: 'cf.assert' failed: the table is empty"),
        (3, [0], ":9:3: 'cf.assert' failed: the first index is 0"),
        (3, [1, 100], ":18:5: 'cf.assert' failed: an index is huge"),
        (3, [1, 3], "index 3 is outside axis 0, which has size 3"),
        (3, [1, -1], "index -1 is outside axis 0, which has size 3"),
    ],
)
def test_assertions_and_indices_are_checked(size, indices, message):
    program = quantdialect.Program(quantdialect.parse(_GATHER))
    assert_same(program(np.float32([5, 6, 7]), np.int64([2, 0])), [7, 5])
    with pytest.raises(quantdialect.QuantError, match=message):
        program(np.zeros(size, np.float32), np.int64(indices))


def test_a_dry_run_checks_only_what_sizes_decide():
    body = quantdialect.parse(_GATHER).body.block.first_op.body
    interpreter, blank = Interpreter(shapes_only=True), np.zeros(2, np.int64)
    assert interpreter.call(body, [np.zeros(3, np.float32), blank])[0].shape == (2,)
    with pytest.raises(quantdialect.QuantError, match="the table is empty"):
        interpreter.call(body, [np.zeros(0, np.float32), blank])


def test_a_large_factor_of_several_inputs_is_contracted_in_slices():
    rng = np.random.default_rng(0)
    x, w = rng.integers(-128, 128, (3, 1100), np.int32), rng.integers(0, 16, (1001, 1100), np.int32)
    zero = rng.integers(0, 16, 1001, np.int32)
    # The last slice needs a wider type than the first for its sums to be exact.
    w[-1] *= 999
    f = Function()
    inputs, start = [*map(f.argument, (x, w, zero))], f.constant(np.ones((3, 1001), np.int32))
    maps = ", ".join(f"affine_map<(m, n, k) -> ({axes})>" for axes in ("m, k", "n, k", "n", "m, n"))
    text = f"""linalg.generic {{indexing_maps = [{maps}],
        iterator_types = ["parallel", "parallel", "reduction"]}}
        ins(%a0, %a1, %a2 : {", ".join(value.type for value in inputs)})
        outs({start.name} : {start.type}) {{
      ^bb0(%x: i32, %w: i32, %z: i32, %sum: i32):
        %d = arith.subi %w, %z : i32
        %p = arith.muli %x, %d : i32
        %s = arith.addi %sum, %p : i32
        linalg.yield %s : i32 }} -> {start.type}"""
    f.expect(f.op(text, start.type), 1 + x @ (w - zero[:, None]).T)
    f.check()
