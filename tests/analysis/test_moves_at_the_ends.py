"""`integer-io` sees through every kind of move, at the inputs and at the results."""

import numpy as np
import pytest

import quantdialect

from support import opt_command, tensor

MAPS = "affine_map<(i, j) -> ({})>, affine_map<(i, j) -> (i, j)>"
LOOP = """
  %NAME_empty = tensor.empty() : OUT
  %NAME = linalg.generic {{indexing_maps = [{}], iterator_types = ["parallel", "parallel"]}}
      ins({}) outs(%NAME_empty : OUT) {{
    ^bb0(%a: {}, %b: f32):
      {}
      linalg.yield %{} : f32
  }} -> OUT"""
GATHER = """%row = arith.index_cast %a : i32 to index
  %column = linalg.index 1 : index
  %picked = tensor.extract SOURCE[%row, %column] : IN"""

MOVES = {
    "transpose": (LOOP.format(MAPS.format("j, i"), "SOURCE : IN", "f32", "", "a"), np.transpose),
    "repeat": (
        LOOP.format(MAPS.format("i floordiv 2, j"), "SOURCE : IN", "f32", "", "a"),
        lambda x: x.repeat(2, 0),
    ),
    "gather": (
        "%NAME_rows = arith.constant dense<[1, 1, 0]> : tensor<3xi32>"
        + LOOP.format(MAPS.format("i"), "%NAME_rows : tensor<3xi32>", "i32", GATHER, "picked"),
        lambda x: x[[1, 1, 0]],
    ),
    "slice": (
        "%NAME = tensor.extract_slice SOURCE[0, 0] [2, 2] [1, 1] : IN to OUT",
        lambda x: x[:2, :2],
    ),
    "concat": (
        "%NAME = tensor.concat dim(0) SOURCE, SOURCE : (IN, IN) -> OUT",
        lambda x: np.concatenate([x, x]),
    ),
    "pad": (
        """%NAME_zero = arith.constant 0.0 : f32
        %NAME = tensor.pad SOURCE low[1, 0] high[0, 2] {
          ^bb0(%i: index, %j: index):
            tensor.yield %NAME_zero : f32
        } : IN to OUT""",
        lambda x: np.pad(x, [(1, 0), (0, 2)]),
    ),
}


def moved(kind, name, source, shape):
    text, function = MOVES[kind]
    after = function(np.zeros(shape)).shape
    words = {"NAME": name, "SOURCE": source, "OUT": tensor(after, "f32")}
    for word, meaning in (words | {"IN": tensor(shape, "f32")}).items():
        text = text.replace(word, meaning)
    return text, after


@pytest.mark.parametrize("kind", MOVES)
def test_a_move_at_each_end_works_on_codes(kind):
    first, inner = moved(kind, "early", "%x", (3, 4))
    last, outer = moved(kind, "late", "%real", inner)
    text = f"""
    !q = !quant.uniform<i8:f32, 0.5:7>
    func.func @main(%x: tensor<3x4xf32>) -> {tensor(outer, "f32")} {{
      {first}
      %q = quant.qcast %early : {tensor(inner, "f32")} to {tensor(inner, "!q")}
      %real = quant.dcast %q : {tensor(inner, "!q")} to {tensor(inner, "f32")}
      {last}
      return %late : {tensor(outer, "f32")}
    }}"""
    code, printed, warnings = opt_command("--integer-io", stdin=text)
    assert (code, warnings) == (0, "")
    assert "xf32>" not in printed
    codes, move = np.arange(-6, 6, dtype=np.int8).reshape(3, 4), MOVES[kind][1]
    actual = quantdialect.Program(quantdialect.parse(printed))(codes)
    np.testing.assert_array_equal(actual, move(move(codes - 7)) + 7, strict=True)


ROWS, FLIPPED = "tensor<?x2xf32>", "tensor<2x?xf32>"
JOINED = f"""
!rows = tensor<?x2x!quant.uniform<i8:f32:1, {{0.5:7, 0.25:-3}}>>
func.func @main(%a: {ROWS}, %b: {ROWS}) -> ({FLIPPED}, {ROWS}, {FLIPPED}) {{
  %all = tensor.concat dim(0) %a, %b, %a : ({ROWS}, {ROWS}, {ROWS}) -> {ROWS}
  %q = quant.qcast %all : {ROWS} to !rows
  %real = quant.dcast %q : !rows to {ROWS}
  %zero = arith.constant 0 : index
  %count = tensor.dim %all, %zero : {ROWS}
  %room = tensor.empty(%count) : {FLIPPED}
  %y = linalg.transpose ins(%real : {ROWS}) outs(%room : {FLIPPED}) permutation = [1, 0]
  return %y, %real, %y : {FLIPPED}, {ROWS}, {FLIPPED}
}}"""


def test_inputs_that_are_joined_and_results_that_share_a_move():
    code, printed, warnings = opt_command("--integer-io", stdin=JOINED)
    assert (code, warnings) == (0, "")
    assert "tensor<2x?x!quant.uniform<i8:f32:0," in printed
    a, b = np.int8([[1, 2]]), np.int8([[3, 4], [5, 6]])
    rows = np.concatenate([a, b, a])
    actual = quantdialect.Program(quantdialect.parse(printed))(a, b)
    for result, expected in zip(actual, (rows.T, rows, rows.T), strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)
