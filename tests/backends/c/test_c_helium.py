"""Clang folds a power of two into Helium's conversions, and must not get the chance."""

import numpy as np
import pytest
from c_support import Build

import quantdialect

FLOATS, WORDS = "tensor<2x48xf32>", "tensor<2x48xi32>"
CODES = np.arange(-48, 48, dtype=np.int32).reshape(2, 48) * 9


def scaled(op, factor):
    return f"""%c = arith.constant dense<{factor}> : {FLOATS}
               %r = arith.{op} %f, %c : {FLOATS}"""


def dequantized(grid):
    type = f"tensor<2x48x!quant.uniform<i16:f32{grid}>>"
    return f"""%h = arith.trunci %i : {WORDS} to tensor<2x48xi16>
               %q = quant.scast %h : tensor<2x48xi16> to {type}
               %r = quant.dcast %q : {type} to {FLOATS}"""


CONVERTED = f"%f = arith.sitofp %i : {WORDS} to {FLOATS}"
NEGATED = f"""%g = arith.sitofp %i : {WORDS} to {FLOATS}
              %n = arith.constant dense<-0.5> : {FLOATS}
              %m = arith.mulf %g, %n : {FLOATS}
              %r = arith.negf %m : {FLOATS}"""
HALVES = f"""%h = arith.trunci %i : {WORDS} to tensor<2x48xi16>
             %b = arith.bitcast %h : tensor<2x48xi16> to tensor<2x48xf16>
             %r = arith.extf %b : tensor<2x48xf16> to {FLOATS}"""
TO_FLOATS = [
    (3, dequantized(", 0.125:7"), (CODES - 7) / 8),
    (3, dequantized(":0, {0.125, 0.3}"), np.float32(CODES) * np.float32([[0.125], [0.3]])),
    (3, f"{CONVERTED}\n{scaled('divf', 8.0)}", CODES / 8),
    (1, NEGATED, CODES / 2),
    (24, HALVES, np.int16(CODES).view(np.float16)),
]
TO_WORDS = [
    (3, scaled("mulf", 8.0), CODES * 2),
    (3, scaled("divf", 0.125), CODES * 2),
    (1, f"%r = arith.addf %f, %f : {FLOATS}", np.trunc(CODES / 2)),
]


def beside_its_exponent(exponent, before, body, after, type):
    """The fault shows only if the exponent is also in a register, as an addend or a factor."""
    return quantdialect.parse(
        f"""func.func @main(%j: {WORDS}, %x: {FLOATS}) -> {type} {{
          %p = arith.constant dense<{exponent}> : {WORDS}
          {before}
          {body}
          {after} : {type}
        }}"""
    )


@pytest.mark.slow
@pytest.mark.long(target="sanitized")
@pytest.mark.parametrize("target", ["cortex-m55 clang -O2", "sanitized"])
def test_a_power_of_two_beside_a_conversion(tmp_path, target):
    build, x = Build(tmp_path), np.float32(CODES / 4)
    for exponent, body, _ in TO_FLOATS:
        before = f"%i = arith.addi %j, %p : {WORDS}"
        module = beside_its_exponent(exponent, before, body, "return %r", FLOATS)
        build.add(module, [[CODES - exponent, x]])
    for exponent, body, _ in TO_WORDS:
        after = f"""%w = arith.fptosi %r : {FLOATS} to {WORDS}
                    %y = arith.muli %w, %p : {WORDS}
                    return %y"""
        module = beside_its_exponent(exponent, "", body.replace("%f", "%x"), after, WORDS)
        build.add(module, [[CODES, x]])
    expected = [each for *_, each in TO_FLOATS] + [each * n for n, _, each in TO_WORDS]
    pairs = enumerate(zip(build.run(target), expected, strict=True))
    assert not [n for n, (calls, each) in pairs if not np.array_equal(calls[0][0], each, True)]
