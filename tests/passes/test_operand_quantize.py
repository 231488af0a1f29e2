"""`quant.quantize` and `quant.dequantize`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType, UnrankedTensorType, f32, i8
from xdsl.utils.test_value import create_ssa_value

from quantdialect import DequantizeOp, QuantizeOp

import oracle
from effort import ROUNDS
from oracle import Codes
from support import FLOATS, Function, opt, tensor


def apply(f, name, operands, element, axes, signed, more=""):
    names, types = zip(*operands, strict=True)
    listed = f": {', '.join(map(str, axes))}" if axes else ""
    attributes = f"{{axes = array<i64{listed}>, is_signed = {str(signed).lower()}{more}}}"
    result = operands[0].with_element(element)
    op = f"quant.{name} {', '.join(names)} {attributes} : ({', '.join(types)}) -> {result}"
    return f.op(op, result)


PUBLISHED = {
    "nearest_even": [2, 2, 3, -2, -2, -3, 3, 4, 4, -3, -4, -4],
    "nearest_away": [2, 3, 3, -2, -3, -3, 3, 4, 4, -3, -4, -4],
    "nearest_toward_zero": [2, 2, 3, -2, -2, -3, 3, 3, 4, -3, -3, -4],
    "nearest_up": [2, 3, 3, -2, -2, -3, 3, 4, 4, -3, -3, -4],
    "nearest_down": [2, 2, 3, -2, -3, -3, 3, 3, 4, -3, -4, -4],
    "away": [3, 3, 3, -3, -3, -3, 4, 4, 4, -4, -4, -4],
    "toward_zero": [2, 2, 2, -2, -2, -2, 3, 3, 3, -3, -3, -3],
    "up": [3, 3, 3, -2, -2, -2, 4, 4, 4, -3, -3, -3],
    "down": [2, 2, 2, -3, -3, -3, 3, 3, 3, -4, -4, -4],
}


def test_the_values_that_ngraph_publishes(engine):
    f = Function()
    x = np.float32([9, 10, 11, -9, -10, -11, 13, 14, 15, -13, -14, -15])
    operands = [f.argument(value) for value in (x, np.float32(4), np.int8(0))]
    for mode, codes in PUBLISHED.items():
        f.expect(apply(f, "quantize", operands, "i8", [], True, f', rounding = "{mode}"'), codes)
    x = np.arange(12, dtype=np.float32).reshape(4, 3)
    operands = [f.argument(v) for v in (x, np.float32([2, 3, 4, 5]), np.uint8([10, 20, 30, 40]))]
    codes = [[10, 11, 11], [21, 21, 22], [32, 32, 32], [42, 42, 42]]
    f.expect(apply(f, "quantize", operands, "i8", [0], False, ', rounding = "nearest_away"'), codes)
    f.check(engine)


def test_floats_beside_ties_and_above_2_to_the_23(engine):
    f = Function()
    ties = np.float32([0.5, 1.5, 2.5, -0.5, -1.5, -2.5, 2**22 + 0.5, 2**23 - 0.5, 2**23 + 1])
    x = np.concatenate([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf), -ties])
    for codes in (Codes.of("i24"), Codes.of("i32")):
        zero_point = f.argument(np.int32(-5), f"tensor<i{codes.bits}>")
        operands = f.argument(x), f.argument(np.float32(1)), zero_point
        for mode in oracle.MODES:
            result = apply(
                f, "quantize", operands, f"i{codes.bits}", [], True, f', rounding = "{mode}"'
            )
            f.expect(result, [oracle.quantize(v, 1, -5, codes, "f32", mode) for v in x.tolist()])
    f.check(engine)


def add_case(f, seed, storage, expressed, axes, mode, constant=False):
    random, codes, shape = np.random.default_rng(seed), Codes.of(storage), (2, 3, 4)
    spread = [size if axis in axes else 1 for axis, size in enumerate(shape)]
    scales = random.uniform(0.01, 0.5, spread).astype(FLOATS[expressed])
    zeros = random.integers(codes.low, codes.high + 1, spread)
    x = random.normal(0, min(2**codes.bits, 40_000) / 8, shape).astype(FLOATS[expressed])
    # A zero point that is only known at run time may be any code.
    down, up = (
        oracle.compute_format(expressed, codes, [], [codes.low, codes.high], dequantizing)
        for dequantizing in (False, True)
    )
    each = [np.broadcast_to(a, shape).ravel().tolist() for a in (scales.astype(float), zeros)]
    values = x.astype(float).ravel().tolist()
    q = [oracle.quantize(*row, codes, down, mode) for row in zip(values, *each, strict=True)]
    y = [oracle.dequantize(*row, up, expressed) for row in zip(q, *each, strict=True)]

    sizes, code = [shape[axis] for axis in sorted(axes)], f"i{codes.bits}"
    held = zeros.reshape(sizes).astype(
        f"{storage[0]}{next(n for n in (1, 2, 4) if n * 8 >= codes.bits)}"
    )
    if constant:
        zero_point = f.op(
            f"arith.constant dense<{held.tolist()}> : {tensor(sizes, code)}", tensor(sizes, code)
        )
        parameters = f.constant(scales.reshape(sizes)), zero_point
    else:
        parameters = f.argument(scales.reshape(sizes)), f.argument(held, tensor(sizes, code))
    rounding = f', rounding = "{mode}"'
    for source in [f.argument(x), *[f.constant(x)] * constant]:
        result = apply(f, "quantize", [source, *parameters], code, axes, codes.signed, rounding)
        restored = apply(f, "dequantize", [result, *parameters], expressed, axes, codes.signed)
        f.expect(result, np.reshape(q, shape))
        f.expect(restored, np.reshape(y, shape))


CASES = st.tuples(
    st.integers(0, 2**32),
    st.builds(
        "{}{}".format, st.sampled_from("iu"), st.sampled_from([8, 16, 32]) | st.integers(2, 32)
    ),
    st.sampled_from(list(FLOATS)),
    st.lists(st.integers(0, 2), unique=True),
    st.sampled_from(list(oracle.MODES)),
)


@pytest.mark.slow
@settings(max_examples=150 * ROUNDS)
@given(CASES)
def test_any_axes_and_widths_on_numpy(case):
    add_case(f := Function(), *case)
    f.check()


def test_any_axes_and_widths_on_iree():
    pytest.importorskip("iree.compiler")
    f = Function()
    settings(max_examples=30 * ROUNDS)(given(CASES)(lambda case: add_case(f, *case)))()
    f.check("iree")


@pytest.mark.slow
@settings(max_examples=50 * ROUNDS)
@given(CASES, st.sampled_from(["--canonicalize", "--fold-quant-constants"]))
def test_constant_parameters_keep_the_values(case, flag):
    add_case(f := Function(), *case, constant=True)
    printed = opt(str(f), flag)
    if flag == "--canonicalize":
        assert ("quant.quantize" in printed) == (len(case[3]) > 1)
    else:
        assert printed.count("quant.quantize") == printed.count("quant.dequantize") == 1
    for actual, expected in zip(f.run("numpy", flag), f.expected, strict=True):
        # Folding leaves bare constants, which no longer say that they are unsigned.
        if actual.dtype.kind in "iu":
            actual, expected = (a.astype(int) % 2 ** int(case[1][1:]) for a in (actual, expected))
        np.testing.assert_array_equal(actual, expected)


def test_constructors_merge_dynamic_sizes():
    def value(element, shape):
        return create_ssa_value(TensorType(element, shape))

    unknown = DYNAMIC_INDEX
    parameters = value(f32, [unknown, 6]), value(i8, [4, unknown])
    op = QuantizeOp(value(f32, [unknown, unknown, unknown]), *parameters, axes=[2, 0])
    assert op.result.type == TensorType(i8, [4, unknown, 6])
    assert DequantizeOp(op, *parameters, axes=[0, 2]).result.type == TensorType(
        f32, [4, unknown, 6]
    )
    unranked = create_ssa_value(UnrankedTensorType(f32))
    assert QuantizeOp(unranked, *parameters, axes=[0, 9]).result.type == UnrankedTensorType(i8)
