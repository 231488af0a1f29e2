"""Loops that resemble a softmax, a move or a splat keep their own values."""

import numpy as np
import pytest

import quantdialect
from quantdialect.analysis.constants import splat_of
from quantdialect.analysis.moves import Move

from support import opt, tensor

CUBE, ROWS = "tensor<2x3x3xf32>", "tensor<2xf32>"


def shares(sum_input, shape=(2, 3, 3), loops="i, j, k", before=""):
    """`exp(x)` over a sum for each row, which reads `sum_input`: indices, values and types."""
    whole, (indices, inputs) = tensor(shape, "f32"), sum_input
    maps = "".join(f"affine_map<({loops}) -> ({each})>, " for each in indices)
    kinds = ', "reduction"' * loops.count(",")
    arguments = "".join(f"%a{n}: f32, " for n in range(len(indices)))
    every = "affine_map<(i, j, k) -> (i, j, k)>"
    return f"""
    !in = !quant.uniform<i8:f32, 0.03125>
    !out = !quant.uniform<u8:f32, 0.00390625>
    func.func @main(%q: {tensor(shape, "!in")}) -> {tensor(shape, "!out")} {{
      %x = quant.dcast %q : {tensor(shape, "!in")} to {whole}
      %e = math.exp %x : {whole}
      {before}
      %zeros = arith.constant dense<0.0> : {ROWS}
      %sum = linalg.generic {{indexing_maps = [{maps} affine_map<({loops}) -> (i)>],
          iterator_types = ["parallel"{kinds}]}} ins({inputs}) outs(%zeros : {ROWS}) {{
        ^bb0({arguments} %total: f32):
          %r = arith.addf %total, %a0 : f32
          linalg.yield %r : f32
      }} -> {ROWS}
      %y = linalg.generic {{indexing_maps = [{every}, affine_map<(i, j, k) -> (i)>, {every}],
          iterator_types = ["parallel", "parallel", "parallel"]}}
          ins(%e, %sum : {whole}, {ROWS}) outs(%e : {whole}) {{
        ^bb0(%a: f32, %b: f32, %unused: f32):
          %r = arith.divf %a, %b : f32
          linalg.yield %r : f32
      }} -> {whole}
      %shares = quant.qcast %y : {whole} to {tensor(shape, "!out")}
      return %shares : {tensor(shape, "!out")}
    }}"""


BROADCAST = f"""%room = tensor.empty() : tensor<2x3x3x2xf32>
  %twice = linalg.broadcast ins(%e : {CUBE}) outs(%room : tensor<2x3x3x2xf32>) dimensions = [3]"""
WINDOW = "%window = tensor.empty() : tensor<2xf32>"
SQUEEZE = "%flat = tensor.collapse_shape %e [[0], [1, 2]] : tensor<2x1x1xf32> into tensor<2x1xf32>"
LOOK_ALIKES = {
    "trace": (shares((["i, j, j"], f"%e : {CUBE}"), loops="i, j"), "ijj->i", 1),
    "broadcast": (
        shares(
            (["i, j, k, l"], "%twice : tensor<2x3x3x2xf32>"), (2, 3, 3), "i, j, k, l", BROADCAST
        ),
        "ijk->i",
        2,
    ),
    "idle loop": (
        shares(
            (["i, j, k", "l"], f"%e, %window : {CUBE}, {ROWS}"), (2, 3, 3), "i, j, k, l", WINDOW
        ),
        "ijk->i",
        2,
    ),
    "one element": (
        shares((["i, j"], "%flat : tensor<2x1xf32>"), (2, 1, 1), "i, j", SQUEEZE),
        "ijk->i",
        1,
    ),
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_another_sum_of_exponentials_keeps_its_values(name):
    text, subscripts, times = LOOK_ALIKES[name]
    program = quantdialect.Program(quantdialect.parse(opt(text, "--form-qnn-ops")))
    shape = program.argument_types[0].get_shape()
    codes = np.random.default_rng(0).integers(-40, 40, shape, dtype=np.int8)
    powers = np.exp(codes / 32)
    expected = 256 * powers / (times * np.einsum(subscripts, powers))[:, None, None]
    np.testing.assert_array_equal(program(codes), np.rint(expected).clip(0, 255))


def loop_over_sevens(output, result, body, kinds='"parallel"'):
    module = quantdialect.parse(f"""
    func.func @main(%x: tensor<2xf32>) -> {result} {{
      %one = arith.constant 1.0 : f32
      %sevens = arith.constant dense<7.0> : {result}
      %y = linalg.generic {{iterator_types = [{kinds}],
          indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ({output})>]}}
          ins(%x : tensor<2xf32>) outs(%sevens : {result}) {{
        ^bb0(%a: f32, %b: f32):
          {body} : f32
      }} -> {result}
      return %y : {result}
    }}""")
    return module, next(op for op in module.walk() if op.name == "linalg.generic")


@pytest.mark.parametrize(
    ("output", "result"), [("i, i", "tensor<2x2xf32>"), ("i * 2", "tensor<3xf32>")]
)
def test_a_loop_that_leaves_some_elements_is_no_splat_and_no_move(output, result):
    assert splat_of(loop_over_sevens(output, result, "linalg.yield %one")[1].results[0]) is None
    assert Move.of(loop_over_sevens(output, result, "linalg.yield %a")[1]) is None


def test_a_running_result_is_not_its_start():
    body = "%r = arith.addf %a, %b : f32\nlinalg.yield %r"
    _, total = loop_over_sevens("", "tensor<f32>", body, '"reduction"')
    _, each = loop_over_sevens("i", "tensor<2xf32>", body)
    assert splat_of(total.body.block.args[1]) is None
    assert splat_of(each.body.block.args[1]) == 7


@pytest.mark.parametrize("engine", ["numpy", "iree"])
@pytest.mark.parametrize(("index", "shape"), [("i, i", "2x2"), ("i, 0", "2x2"), ("i + 1", "3")])
def test_writing_a_part_of_the_output_is_refused(index, shape, engine):
    module, _ = loop_over_sevens(index, f"tensor<{shape}xf32>", "linalg.yield %a")
    with pytest.raises(quantdialect.QuantError, match="by an expression, or along a diagonal"):
        quantdialect.Program(module, engine=engine)
