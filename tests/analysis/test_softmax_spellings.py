"""Each way to write a softmax forms one op, and a near miss is explained as one."""

import numpy as np
import pytest

import quantdialect

from support import opt, opt_command

WHOLE, ROWS = "tensor<3x2x4xf32>", "tensor<3xf32>"
ALL, ROW = "affine_map<(i, j, k) -> (i, j, k)>", "affine_map<(i, j, k) -> (i)>"
MAXIMUM = "%r = arith.maximumf %a, %b : f32"
SELECTED = "%c = arith.cmpf ogt, %a, %b : f32\n%r = arith.select %c, %a, %b : f32"


def reduced(name, input, start, body):
    return f"""
      %{name}_start = arith.constant dense<{start}> : {ROWS}
      %{name} = linalg.generic {{indexing_maps = [{ALL}, {ROW}],
          iterator_types = ["parallel", "reduction", "reduction"]}}
          ins({input} : {WHOLE}) outs(%{name}_start : {ROWS}) {{
        ^bb0(%a: f32, %b: f32):
          {body}
          linalg.yield %r : f32
      }} -> {ROWS}"""


def by_row(name, op, input, rows):
    return f"""
      %{name} = linalg.generic {{indexing_maps = [{ALL}, {ROW}, {ALL}],
          iterator_types = ["parallel", "parallel", "parallel"]}}
          ins({input}, {rows} : {WHOLE}, {ROWS}) outs({input} : {WHOLE}) {{
        ^bb0(%a: f32, %b: f32, %unused: f32):
          %r = {op} : f32
          linalg.yield %r : f32
      }} -> {WHOLE}"""


def softmax(maximum=MAXIMUM, share="arith.divf %a, %b", start=0.0):
    shift = maximum and reduced("top", "%x", "0xFF800000", maximum)
    shift = shift and shift + by_row("shifted", "arith.subf %a, %b", "%x", "%top")
    return f"""
    !in = !quant.uniform<i8:f32, 0.03125:5>
    !out = !quant.uniform<u8:f32, 0.00390625>
    func.func @main(%q: tensor<3x2x4x!in>) -> tensor<3x2x4x!out> {{
      %x = quant.dcast %q : tensor<3x2x4x!in> to {WHOLE}
      {shift}
      %powers = math.exp {"%shifted" if maximum else "%x"} : {WHOLE}
      {reduced("sum", "%powers", start, "%r = arith.addf %b, %a : f32")}
      %ones = arith.constant dense<1.0> : {ROWS}
      %reciprocal = arith.divf %ones, %sum : {ROWS}
      {by_row("y", share, "%powers", "%sum" if "divf" in share else "%reciprocal")}
      %shares = quant.qcast %y : {WHOLE} to tensor<3x2x4x!out>
      return %shares : tensor<3x2x4x!out>
    }}"""


@pytest.mark.parametrize("share", ["arith.divf %a, %b", "arith.mulf %a, %b", "arith.mulf %b, %a"])
@pytest.mark.parametrize("maximum", [MAXIMUM, SELECTED, ""], ids=["maximumf", "select", "none"])
def test_a_spelling_forms_and_gives_the_real_shares(maximum, share):
    text = opt(softmax(maximum, share), "--form-qnn-ops")
    assert "qnn.softmax" in text
    assert "quant.dcast" not in text
    codes = np.random.default_rng(0).integers(-128, 128, (3, 2, 4), dtype=np.int8)
    powers = np.exp((codes - 5.0) / 32)
    shares = 256 * powers / powers.sum((1, 2), keepdims=True)
    actual = quantdialect.Program(quantdialect.parse(text))(codes)
    np.testing.assert_array_equal(actual, np.rint(shares).clip(0, 255))


def test_a_near_miss_is_explained_by_the_matcher_that_came_furthest():
    outcome = opt_command("--form-qnn-ops=explain=true", stdin=softmax(start=1.0))
    assert "qnn.softmax" not in outcome.out
    assert "it is almost a softmax, but its sum does not start from 0" in outcome.err
    assert "'math.exp' has no integer form" not in outcome.err
