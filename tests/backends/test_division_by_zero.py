"""Neither engine makes up a quotient, or lets the processor trap."""

import numpy as np
import pytest

import quantdialect
from quantdialect import Program, QuantError

# Each form has a divisor of its own, so one compilation tries them all.
FORMS = """
#each = affine_map<(i) -> (i)>
func.func @main(%x: tensor<?xi64>, %a: tensor<?xi64>, %b: tensor<?xi64>, %c: tensor<?xi64>, %k: i64)
    -> (tensor<?xi64>, tensor<i64>, tensor<?xi64>, i64) {
  %quotients = arith.divsi %x, %a : tensor<?xi64>
  %zero = arith.constant dense<0> : tensor<i64>
  %sum = linalg.generic {indexing_maps = [#each, #each, affine_map<(i) -> ()>],
      iterator_types = ["reduction"]}
      ins(%x, %b : tensor<?xi64>, tensor<?xi64>) outs(%zero : tensor<i64>) {
    ^bb0(%n: i64, %d: i64, %total: i64):
      %rest = arith.remsi %n, %d : i64
      %next = arith.addi %total, %rest : i64
      linalg.yield %next : i64
  } -> tensor<i64>
  %unsigned = arith.divui %x, %c : tensor<?xi64>
  %seven = arith.constant 7 : i64
  %scalar = arith.floordivsi %seven, %k : i64
  return %quotients, %sum, %unsigned, %scalar : tensor<?xi64>, tensor<i64>, tensor<?xi64>, i64
}"""

IN_A_BRANCH = """
#each = affine_map<(i) -> (i)>
func.func @main(%x: tensor<2xi32>, %y: tensor<2xi32>) -> tensor<2xi32> {
  %z = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      ins(%x : tensor<2xi32>) outs(%y : tensor<2xi32>) {
    ^bb0(%n: i32, %d: i32):
      %zero = arith.constant 0 : i32
      %is_taken = arith.cmpi sgt, %n, %zero : i32
      %q = scf.if %is_taken -> i32 {
        %quotient = arith.divsi %n, %d : i32
        scf.yield %quotient : i32
      } else {
        scf.yield %n : i32
      }
      linalg.yield %q : i32
  } -> tensor<2xi32>
  return %z : tensor<2xi32>
}"""


def test_a_divisor_of_zero_is_an_error(engine):
    program = Program(quantdialect.parse(FORMS), engine=engine)
    x, divisors = np.int64([-(2**63), -7, 9]), np.int64([-1, 2, 4])
    good = [divisors, divisors, divisors, np.array(-2)]
    results = [result.tolist() for result in program(x, *good)]
    assert results == [[-(2**63), -3, 2], 0, [0, 2**63 - 4, 2], -4]
    for place, divisor in enumerate(good):
        bad = np.where(divisor == divisor.max(), 0, divisor)
        with pytest.raises(QuantError, match="an integer is divided by zero"):
            program(x, *good[:place], bad, *good[place + 1 :])


def test_a_branch_that_is_not_taken_divides_nothing():
    pytest.importorskip("iree.compiler")
    program = Program(quantdialect.parse(IN_A_BRANCH), engine="iree")
    assert program(np.int32([6, -5]), np.int32([2, 0])).tolist() == [3, -5]
    with pytest.raises(QuantError, match="an integer is divided by zero"):
        program(np.int32([6, 5]), np.int32([2, 0]))
