"""Sums that could wrap or cancel, and the corners where ONNX Runtime decides what an op means."""

import numpy as np
import pytest

from quantdialect import Program

from support import onnx_model, run_in_onnx_runtime, side_by_side

pytest.importorskip("onnx")

from quantdialect.frontends.onnx import import_model

INT32_MAX, INT64_MAX = 2**31 - 1, 2**63 - 1
RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.normal(size=(1, 2, 7, 6)).astype(np.float32)
BYTES = RANDOM.integers(0, 256, (1, 4, 5, 3)).astype(np.uint8)


def one_node(op, x, *constants, opset=21, **attributes):
    named = {f"c{number}": value for number, value in enumerate(constants)}
    node = (op, " ".join(["x", *named]), "y", attributes)
    return onnx_model([node], {"x": x}, ["y"], named, opset), x


def resize(x, *scales, **attributes):
    return one_node("Resize", x, np.float32([]), np.float32(scales), **attributes)


def results_of(cases, engine="numpy"):
    modules = [import_model(model.SerializeToString(), "") for model, _ in cases]
    return Program(side_by_side(modules), engine=engine).run([x for _, x in cases])


def check(cases, engine="numpy"):
    for (model, x), actual in zip(cases, results_of(cases, engine), strict=True):
        (expected,), name = run_in_onnx_runtime(model, {"x": x}), f"{model.graph.node[0]} of {x}"
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, 1e-5, 1e-6, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(actual, expected, name, strict=True)


def test_integer_reductions_neither_wrap_nor_overflow(engine):
    narrow = np.int32(
        [
            [30000, 40000, 1, 1],
            [INT32_MAX, INT32_MAX, 5, 1],
            [INT32_MAX, INT32_MAX, -INT32_MAX, -7],
            [-INT32_MAX - 1, -INT32_MAX, -INT32_MAX, 3],
        ]
    )
    wide = np.int64([[2**62] * 4, [-(2**63), -(2**62), 2**61, 2**61], [3 << 40, 4 << 40, 0, 0]])
    ops = ["ReduceSum", "ReduceMean", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceProd"]
    cases = [one_node(op, x, [1]) for op in ops for x in (narrow, wide)]
    check([*cases, one_node("ReduceLogSum", narrow[:3], [1])], engine)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_integer_sums_and_means_are_exact_beyond_f64(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.random.default_rng(1).integers(low, high, (60, 7), dtype, endpoint=True)
    x[:20] //= 7
    x[-2:] = np.array([[low], [high]], dtype)
    sums, means = results_of(
        [one_node(op, x, [1], keepdims=0) for op in ("ReduceSum", "ReduceMean")]
    )
    totals = [sum(row) for row in x.tolist()]
    assert sums.tolist() == [min(max(total, low), high) for total in totals]
    assert means.tolist() == [total // 7 if total > 0 else -(-total // 7) for total in totals]


def test_variances_do_not_cancel():
    x, ones = IMAGE + 1000, np.ones(2, np.float32)
    results = results_of(
        [
            one_node("GroupNormalization", x, ones, ones * 0, num_groups=2),
            one_node("MeanVarianceNormalization", x),
        ]
    )
    exact = x.astype(np.float64)
    expected = (exact - exact.mean((2, 3), keepdims=True)) / exact.std((2, 3), keepdims=True)
    for actual in results:
        np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_the_standards_definitions_do_not_overflow_or_cancel_in_f16():
    query, small = np.float16([[[[300, 300], [-300, -300]]]]), np.float16([-1e-3])
    scores, weights = np.full((5000, 1), -30, np.float16), np.float16([1])
    attention, loss, elu = results_of(
        [
            one_node("Attention", query, query, query, opset=23),
            one_node("NegativeLogLikelihoodLoss", scores, np.zeros(5000, np.int64), weights),
            one_node("Elu", small),
        ]
    )
    np.testing.assert_array_equal(attention, query, strict=True)
    assert (loss, elu) == (30, np.float16(np.expm1(small.astype(np.float64))))


def test_corners_follow_onnx_runtime():
    pool = {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "VALID", "ceil_mode": 1}
    row, infinities = IMAGE[0, 0, 0], np.float32([np.inf, -np.inf])
    one, two = np.float32([3]), np.float32([3, 5])
    check(
        [
            one_node("MaxPool", IMAGE, **pool),
            one_node("AveragePool", IMAGE, **pool),
            one_node("Conv", IMAGE, IMAGE[..., :1, :1], strides=[2, 2], auto_pad="SAME_UPPER"),
            one_node("Slice", row, [-1], [INT64_MAX], [0], [-1]),
            one_node("Slice", row, [3], [INT32_MAX], [0], [-2]),
            one_node("Clip", infinities, np.float32(0)),
            one_node("Clip", infinities, opset=7, max=0.0),
            one_node("ReduceMean", np.float32([])),
            one_node("Squeeze", IMAGE, [0, -4]),
            one_node("Pad", row, np.int64([]), np.float32(0), np.int64([])),
            one_node("GroupNormalization", IMAGE, one, one, opset=18, num_groups=1),
            one_node("GroupNormalization", IMAGE, two, two, num_groups=1),
            one_node("MeanVarianceNormalization", IMAGE * 1e-8, axes=[1, 3]),
            resize(IMAGE, 1, 1, 1.1, 1.1, mode="linear"),
            resize(IMAGE, 1, 1, 1.1, 1.1),
            resize(IMAGE, 1, 1, 1.1, 2, mode="cubic", antialias=1),
            one_node("Shrink", np.int8([-3, 1, 3]), bias=1.5, lambd=1.5),
        ]
    )


@pytest.mark.long(engine="iree")
def test_resized_integers_are_truncated_as_in_onnx_runtime(engine):
    flat = np.full_like(BYTES, 100)
    scales = [(1, 1, 1.7, 3), (1, 1, 1, 7), (1, 1.7, 3, 1)]
    images = [np.concatenate([BYTES, flat]), BYTES.view(np.int8), flat.astype(np.int32)]
    cases = [resize(x, *by, mode="linear") for x in images for by in scales]
    check([*cases, resize(flat[0], 1.7, 3, 1.4, mode="linear")], engine)


def test_powers_keep_their_sign_and_their_special_cases(engine):
    odd, bases = 2**24 + 1, np.float32([-1, -1, -2, -0.0])
    cases = [
        one_node("Pow", bases, np.int64([odd, odd + 1, odd, -odd])),
        one_node("Pow", bases[:2], np.int32([INT32_MAX, 3])),
        one_node("Pow", bases[:2], np.float64([odd, 3 + 1e-10])),
        one_node("Pow", np.float32([-np.inf, -4, 0, 4]), np.float32(0.5)),
        one_node("Pow", np.float32([-np.inf, -4, 0, 4]), np.float64(0.5)),
    ]
    check(cases, engine)
    assert not np.signbit(results_of([one_node("Pow", bases[3:], np.float32(0.5))], engine)).any()


def test_where_the_runtime_misses_the_exact_value():
    pool = one_node("MaxPool", np.full((1, 1, 3), -np.inf, np.float32), kernel_shape=[3])
    largest, power = results_of([pool, one_node("Pow", np.int64([3]), np.int64([39]))])
    assert (largest.item(), power.item()) == (-np.inf, 3**39)
