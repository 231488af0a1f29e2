"""StableHLO keeps its own order of rounding when it is fused."""

import numpy as np
import pytest

import quantdialect
from quantdialect import Program

from support import Function, assert_same, opt, opt_command, tensor, uniform

CODES = np.arange(-128, 128, dtype=np.int8)
A, B = np.repeat(CODES, 256), np.tile(CODES, 256)


def real(codes, scale, zero_point=0):
    return np.float32(codes.astype(np.int64) - zero_point) * np.float32(scale)


def code(x, scale, zero_point, bits=8):
    steps = np.rint(x / np.float32(scale) + np.float32(zero_point)).astype(np.float64)
    return np.clip(steps, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1).astype(np.int64)


def argument(f, codes, scale, zero_point=0):
    element = uniform(f"i{8 * codes.itemsize}", "f32", scale, zero_point)
    return f.argument(codes, tensor(codes.shape, element))


def op(f, kind, operands, type, attributes=""):
    names, types = (", ".join(column) for column in zip(*operands, strict=True))
    return f.op(f'"stablehlo.{kind}"({names}) {attributes} : ({types}) -> {type}', type)


def quantized(f, value, scale, zero_point, bits=8):
    type = value.with_element(uniform(f"i{bits}", "f32", scale, zero_point))
    return op(f, "uniform_quantize", [value], type)


def test_every_pair_of_codes(engine):
    pytest.importorskip("iree.compiler")
    f = Function()
    for first, second, result in [((0.5, 0), (0.25, 3), (1, 1)), ((0.1, -5), (0.3, 2), (0.2, 4))]:
        a, b = argument(f, A, *first), argument(f, B, *second)
        type = a.with_element(uniform("i8", "f32", *result))
        for kind in ("add", "subtract", "multiply"):
            exact = getattr(np, kind)(real(A, *first), real(B, *second))
            f.expect(op(f, kind, [a, b], type), code(exact, *result))
    assert opt(str(f), "--form-qnn-ops").count('runtime = "stablehlo"') == 6
    f.check(engine, fuse=True)


def test_requantizing():
    f, wide = Function(), np.int32([-(2**31), -7, -5, 1, 3, 2**24 + 1, 2**31 - 1])
    for codes, before, after in [
        (CODES, (0.5, 0), (1, 1, 8)),
        (CODES, (0.5, 0), (1, 0, 8)),
        (np.int16(CODES) * 5, (0.1, 7), (1, -3, 16)),
        (wide, (0.5, 0), (1, 1, 8)),
        (wide, (0.5, 0), (0.5, 0, 32)),
    ]:
        result = quantized(f, argument(f, codes, *before), *after)
        f.expect(result, code(real(codes, *before), *after))
    f.check(fuse=True)


def test_dots_with_and_without_a_bias():
    f, random = Function(), np.random.default_rng(0)
    x, w = random.integers(-9, 9, (64, 3), np.int8), random.integers(-9, 9, (3, 4), np.int8)
    numbers = """{dot_dimension_numbers = #stablehlo.dot<
      lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>}"""
    factors = [argument(f, x, 0.5, 1), argument(f, w, 0.5)]
    exact = real(x, 0.5, 1) @ real(w, 0.5)
    type = tensor((64, 4), uniform("i8", "f32", 0.5, 3))
    f.expect(op(f, "dot_general", factors, type, numbers), code(exact, 0.5, 3))

    floats = [op(f, "uniform_dequantize", [q], q.with_element("f32")) for q in factors]
    for bias in (0.75, 0.05):
        total = op(f, "dot_general", floats, "tensor<64x4xf32>", numbers)
        offset = f.constant(np.full((64, 4), bias, np.float32))
        total = f.op(f"arith.addf {total.name}, {offset.name} : {total.type}", total.type)
        f.expect(quantized(f, total, 0.5, 3), code(exact + np.float32(bias), 0.5, 3))
    assert opt(str(f), "--form-qnn-ops").count("qnn.matmul") >= 2
    f.check(fuse=True)


def test_float_steps_that_no_op_has_stay_as_they_are():
    f = Function()
    a, b = (f.cast("dcast", argument(f, codes, 0.1), "f32") for codes in (A, B))
    x, y = real(A, 0.1), real(B, 0.1)

    def arith(name, *operands):
        return f.op(f"arith.{name} {', '.join(v.name for v in operands)} : {a.type}", a.type)

    three, low = (f.constant(np.full(A.shape, number, np.float32)) for number in (3, -0.5))
    for value, exact in [
        (arith("addf", arith("addf", a, b), a), x + y + x),
        (arith("addf", arith("mulf", a, three), b), x * 3 + y),
        (arith("mulf", arith("mulf", a, b), three), x * y * 3),
        (arith("maximumf", arith("addf", a, b), low), np.maximum(x + y, -0.5)),
    ]:
        f.expect(quantized(f, value, 0.2, 1), code(exact, 0.2, 1))
    f.check(fuse=True)


ADD = """
!a = tensor<4x!quant.uniform<i8:f32, 0.5>>
!y = tensor<4x!quant.uniform<i8:f32, 1.0:1>>
func.func @main(%a: !a) -> !y {
  %x = quant.dcast %a : !a to tensor<4xf32>
  %y = quant.qcast %x {add_before_rounding = true} : tensor<4xf32> to !y
  return %y : !y
}"""


def test_saved_ops_name_the_arithmetic():
    saved = opt(ADD, "--form-qnn-ops")
    assert 'runtime = "stablehlo"' in saved
    assert_same(Program(quantdialect.parse(saved))(np.int8([1, 3, 5, -1])), [2, 2, 4, 0])


def test_a_named_runtime_wins_and_stablehlo_is_none():
    assert 'runtime = "tflite-micro"' in opt(ADD, "--form-qnn-ops=runtime=tflite-micro")
    assert "unknown runtime" in opt_command("--form-qnn-ops=runtime=stablehlo", stdin=ADD).err
