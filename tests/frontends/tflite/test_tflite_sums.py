"""Running sums, roundings, remainders and the like, against TFLite Micro and LiteRT themselves."""

from functools import partial

import numpy as np
import pytest
from tflite_models import constant
from tflite_moves import AnyType, assert_results, check_or_both_refuse, outcomes

from effort import ROUNDS

RUNTIMES = ("tflite-micro", "litert")


def add_n(m):
    shape, grid = m.sizes(m.pick(1, 2, 3), 2, 6), m.grid()
    terms = [m.random(shape, *grid) for _ in range(m.pick(2, 3, 5))]
    m.op("ADD_N", terms, m.result(shape, *m.grid(32)))


def cumsum(m):
    shape, options = m.sizes(m.pick(1, 2, 3), 2, 9), {"exclusive": m.pick(0, 1)}
    inputs = [m.random(shape), constant(m.rng.integers(-len(shape), len(shape)))]
    m.op("CUMSUM", inputs, m.result(shape, *m.grid(32)), reverse=m.pick(0, 1), **options)


def unary(kind, m):
    halves = np.arange(-12, 12) / 2
    values = np.append(halves, m.values([40]) * 9) if m.is_real else m.values([64])
    m.op(kind, [m.input(values.astype(m.dtype), *m.grid())], m.result([64]))


def floor_mod(m):
    x, divisors = m.random([4, 9]), m.values([9])
    divisors[divisors == 0], divisors[0], divisors[1] = 3, 7, np.array(-5).astype(m.dtype)
    m.op("FLOOR_MOD", [x, m.input(divisors, x.scale, x.zero_point)], m.moved([4, 9], x))


def l2_pool(m):
    lengths, results, options = m.window(sizes := m.sizes(2, 1, 3))
    options |= {"filterHeight": sizes[0], "filterWidth": sizes[1], **m.fused()}
    m.op("L2_POOL_2D", [x := m.random([2, *lengths, 3])], m.moved([2, *results, 3], x), **options)


SUMS = {
    "ADD_N": add_n,
    "CUMSUM": cumsum,
    "FLOOR_MOD": floor_mod,
    "L2_POOL_2D": l2_pool,
    **{kind: partial(unary, kind) for kind in ("FLOOR", "CEIL", "ROUND", "SIN", "COS")},
}


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("kind", SUMS)
def test_each_type_agrees_with_a_runtime_or_is_refused_as_there(kind, runtime):
    for seed in range(ROUNDS):
        for dtype in (np.int8, np.int16, np.uint8, np.int32, np.int64, np.float32, np.float16):
            m = AnyType(seed, dtype)
            for _ in range(3):
                SUMS[kind](m)
            check_or_both_refuse(m, runtime, 1e-5)


@pytest.mark.parametrize("engine", ["c", pytest.param("iree", marks=pytest.mark.long)])
def test_the_same_when_compiled(engine):
    m = AnyType(0, np.float32)
    for add in SUMS.values():
        add(m)
    m.dtype, m.is_real = np.int8, False
    add_n(m)
    cumsum(m)
    (results,) = outcomes(m.tables(), [m.arguments], "tflite-micro", engine)
    assert_results(results, m.run_on("tflite-micro"), 1e-5)


@pytest.mark.parametrize("engine", ["numpy", "c", pytest.param("iree", marks=pytest.mark.long)])
def test_the_remainders_that_a_processor_traps_on(engine):
    m = AnyType(0, np.int32)
    dividends = np.int32([-(2**31), 7, -7])
    m.op("FLOOR_MOD", [m.input(dividends), m.input(np.int32([-1, -2, 2]))], m.result([3]))
    calls = [m.arguments, [dividends, np.int32([1, 0, 1])]]
    results, failure = outcomes(m.tables(), calls, "litert", engine)
    assert_results(results, [np.int32([0, -1, 1])])
    assert "divides by zero" in failure
