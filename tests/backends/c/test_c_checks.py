"""Where a value that is known only at run time is wrong, the C gives the number of a check."""

import numpy as np
import pytest
from c_support import Build, assert_same_values

import quantdialect

# Some of these ops are in a syntax that only MLIR's parser reads.
pytest.importorskip("iree.compiler")

X = np.int32([10, 20, 30, 40])
START = """
#each = affine_map<(i) -> (i)>
func.func @main(%x: tensor<4xi32>, %n: i64) -> tensor<2xi32> {
  %i = arith.index_cast %n : i64 to index
  %k = arith.trunci %n : i64 to i32
  %zero = arith.constant 0 : i32
  %is_positive = arith.cmpi sgt, %k, %zero : i32
  %two = tensor.extract_slice %x[0] [2] [1] : tensor<4xi32> to tensor<2xi32>
"""


def in_loop(body):
    return f"""%y = linalg.generic {{indexing_maps = [#each, #each], iterator_types = ["parallel"]}}
        ins(%two : tensor<2xi32>) outs(%two : tensor<2xi32>) {{
      ^bb(%a: i32, %unused: i32):
        {body}
        linalg.yield %b : i32
      }} -> tensor<2xi32>"""


OUTSIDE = "an index lies outside"
# The body, the results for some values of %n, and the complaint for others.
CASES = {
    "extract": (
        "%a = tensor.extract %x[%i] : tensor<4xi32>\n%y = tensor.splat %a : tensor<2xi32>",
        {0: [10, 10], 3: [40, 40], -1: OUTSIDE, 4: OUTSIDE, 2**32: OUTSIDE},
    ),
    "insert": (
        "%y = tensor.insert %zero into %two[%i] : tensor<2xi32>",
        {1: [10, 0], 2: OUTSIDE, -(2**63): OUTSIDE},
    ),
    "extract_slice": (
        "%y = tensor.extract_slice %x[%i] [2] [2] : tensor<4xi32> to tensor<2xi32>",
        {1: [20, 40], 2: "its slice", -1: "its slice"},
    ),
    "insert_slice": (
        """%all = tensor.insert_slice %two into %x[%i] [2] [1] : tensor<2xi32> into tensor<4xi32>
        %y = tensor.extract_slice %all[2] [2] [1] : tensor<4xi32> to tensor<2xi32>""",
        {2: [10, 20], 3: "its slice"},
    ),
    "gather, at the last step only": (
        in_loop("""%j = linalg.index 0 : index
            %place = arith.addi %i, %j : index
            %b = tensor.extract %x[%place] : tensor<4xi32>"""),
        {2: [30, 40], 3: OUTSIDE, -1: OUTSIDE},
    ),
    "gather, on the side that is taken": (
        in_loop("""%b = scf.if %is_positive -> i32 {
              %c = tensor.extract %x[%i] : tensor<4xi32>
              scf.yield %c : i32
            } else {
              scf.yield %a : i32
            }"""),
        {-9: [10, 20], 1: [20, 20], 9: OUTSIDE},
    ),
    "gather by a running sum": (
        """%start = tensor.splat %k : tensor<2xi32>
        %y = linalg.generic {
            indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i)>],
            iterator_types = ["parallel", "reduction"]}
          ins(%x : tensor<4xi32>) outs(%start : tensor<2xi32>) {
        ^bb(%a: i32, %sum: i32):
          %place = arith.index_cast %sum : i32 to index
          %b = tensor.extract %x[%place] : tensor<4xi32>
          %step = arith.divsi %b, %a : i32
          %next = arith.addi %sum, %step : i32
          linalg.yield %next : i32
        } -> tensor<2xi32>""",
        {0: [4, 4], 1: OUTSIDE},
    ),
    "assert": (
        'cf.assert %is_positive, "*/ not positive"\n%y = arith.addi %two, %two : tensor<2xi32>',
        {1: [20, 40], 0: "/ not positive"},
    ),
    "assert in a loop": (
        in_loop("""%is_small = arith.cmpi slt, %a, %k : i32
            cf.assert %is_small, "too large"
            %b = arith.addi %a, %a : i32"""),
        {21: [20, 40], 20: "too large"},
    ),
    "assert in a branch without results": (
        """%false = arith.constant false
        scf.if %is_positive {
          cf.assert %false, "taken"
        }
        %y = arith.addi %two, %two : tensor<2xi32>""",
        {0: [20, 40], 1: "taken"},
    ),
    "division": (
        """%all = tensor.splat %k : tensor<2xi32>
        %divisors = arith.subi %two, %all : tensor<2xi32>
        %y = arith.divsi %two, %divisors : tensor<2xi32>""",
        {5: [2, 1], 20: "divided by zero"},
    ),
    "remainder in a loop": (
        in_loop("%b = arith.remui %a, %k : i32"),
        {7: [3, 6], 0: "divided by zero"},
    ),
    "a step, which may lead past the largest integer": (
        """%last = arith.constant 2147483647 : i32
        %y = scf.for %j = %zero to %last step %k iter_args(%sum = %two) -> tensor<2xi32> : i32 {
          %next = arith.addi %sum, %sum : tensor<2xi32>
          scf.yield %next : tensor<2xi32>
        }""",
        {2**30 + 1: [40, 80], 0: "step is not positive"},
    ),
}


def module_of(body):
    return quantdialect.parse(f"{START}{body}\nreturn %y : tensor<2xi32>\n}}")


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    build = Build(tmp_path_factory.mktemp("checks"))
    for body, expected in CASES.values():
        build.add(module_of(body), [[X, np.int64(n)] for n in expected])
    return dict(zip(CASES, build.run(), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_a_call_is_right_or_names_its_check(name, outcomes):
    for (n, expected), outcome in zip(CASES[name][1].items(), outcomes[name], strict=True):
        if isinstance(expected, str):
            assert expected in outcome, n
        else:
            assert_same_values(outcome[0], np.int32(expected), n)


def test_a_check_that_bounds_prove_is_left_out(tmp_path):
    body = """%three = arith.constant 3 : index
        %place = arith.andi %i, %three : index
        %b = tensor.extract %x[%place] : tensor<4xi32>"""
    quantdialect.compile_model(module_of(in_loop(body)), tmp_path / "net.c")
    assert "no check that can fail" in (tmp_path / "net.h").read_text()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "%four = arith.constant 4 : index\n%b = tensor.extract %x[%four] : tensor<4xi32>",
            f"always fails: {OUTSIDE}",
        ),
        (
            "%size = tensor.dim %x, %i : tensor<4xi32>\n%b = arith.index_cast %size : index to i32",
            "an axis that depends on data",
        ),
    ],
)
def test_what_cannot_be_right_is_refused(body, message, tmp_path):
    with pytest.raises(quantdialect.QuantError, match=message):
        quantdialect.compile_model(module_of(in_loop(body)), tmp_path / "net.c")
