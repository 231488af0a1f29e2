"""Named `linalg` ops convert their inputs as MLIR's do."""

import numpy as np
import pytest
from xdsl.parser import Parser

import quantdialect
from quantdialect.builder.structured import Structured

from support import Function, opt, opt_command, outside, run_in_llvm

UNSIGNED = "{cast = #linalg.type_fn<cast_unsigned>}"
BYTES, REALS = np.int8([[-56, 3], [100, -1]]), np.float32([[200.7, 3], [100, 1.5]])
IMAGE = BYTES.reshape(1, 2, 2, 1)
# The op, its inputs, and its output before it runs.
CASES = [
    (f"matmul {UNSIGNED}", [BYTES, BYTES], np.ones((2, 2), "i4")),
    (f"matmul {UNSIGNED}", [BYTES, REALS], np.ones((2, 2), "f4")),
    ("matmul", [BYTES, BYTES], np.ones((2, 2), "f4")),
    ("matmul", [REALS, REALS], np.ones((2, 2), "i4")),
    ("matmul", [BYTES.astype("i4") * 77, BYTES], np.ones((2, 2), "i2")),
    (f"copy {UNSIGNED}", [BYTES], np.ones((2, 2), "i4")),
    (f"copy {UNSIGNED}", [BYTES], np.ones((2, 2), "f4")),
    (f"copy {UNSIGNED}", [REALS], np.ones((2, 2), "i1")),
    ("copy", [BYTES], np.ones((2, 2), "f8")),
    ("copy", [REALS], np.ones((2, 2), "f2")),
    ("conv_2d_nhwc_hwcf", [IMAGE.astype("i4"), BYTES.reshape(2, 2, 1, 1)], np.ones([1] * 4, "i4")),
    ("pooling_nchw_max", [BYTES.reshape(1, 1, 2, 2), REALS], np.ones([1] * 4, "i4")),
]


def all_cases():
    f = Function()
    for name, inputs, start in CASES:
        names, types = (", ".join(c) for c in zip(*map(f.argument, inputs), strict=True))
        out = f.constant(start)
        text = f"linalg.{name} ins({names} : {types}) outs({out.name} : {out.type}) -> {out.type}"
        f.expect(f.op(text, out.type))
    return f


def test_conversions_are_those_of_llvm(engine):
    f = all_cases()
    expected = [result.tobytes() for result in run_in_llvm(str(f), f.inputs)]
    generic = outside("mlir-opt-22", "--mlir-print-op-generic", stdin=str(f)).out
    texts = [str(f), opt(str(f)), generic, opt(generic)] if engine == "numpy" else [str(f)]
    for text in texts:
        results = quantdialect.Program(quantdialect.parse(text), engine=engine).run(f.inputs)
        assert [result.tobytes() for result in results] == expected


def test_booleans_add_by_or():
    text = """!t = tensor<1x2xi1>
    func.func @main(%a: !t) -> !t {
      %y = linalg.add ins(%a, %a : !t, !t) outs(%a : !t) -> !t
      return %y : !t
    }"""
    assert quantdialect.Program(quantdialect.parse(text))([[True, False]]).tolist() == [[1, 0]]


def test_looking_at_an_op_does_not_change_it():
    text = """func.func @f(%a: tensor<1x1xi8>, %c: tensor<1x1xi32>) {
      %y = linalg.matmul ins(%a, %a : tensor<1x1xi8>, tensor<1x1xi8>)
        outs(%c : tensor<1x1xi32>) -> tensor<1x1xi32>
      return
    }"""
    module = Parser(quantdialect.make_context(), text).parse_module()
    before = module.clone()
    (matmul,) = (op for op in module.walk() if op.name == "linalg.matmul")
    assert [op.name for op in Structured.of(matmul).body.ops][:2] == ["arith.extsi"] * 2
    assert module.is_structurally_equivalent(before)


@pytest.mark.parametrize(
    "form", ["affine_map<(d0, d1) -> ({})>", "affine_set<(d0, d1) : ({} >= 0)>"]
)
def test_a_long_affine_sum_prints_or_is_refused(form):
    def module(terms):
        return (
            f"module attributes {{a.a = {form.format('+'.join(['d0', 'd1'] * (terms // 2)))}}} {{}}"
        )

    assert opt(module(2000)).count("d1") == 1001
    assert "at most 2000 deep" in opt_command(stdin=module(10_000)).err


def test_a_loop_with_several_results_is_read_and_printed_for_stock_xdsl():
    text = """!t = tensor<2xf32>
    #m = affine_map<(i) -> (i)>
    func.func @main(%x: !t) -> (!t, !t) {
      %r:2 = linalg.generic {indexing_maps = [#m, #m, #m], iterator_types = ["parallel"]}
        ins(%x : !t) outs(%x, %x : !t, !t) {
      ^bb0(%named: f32, %b: f32, %c: f32):
        %square = arith.mulf %named, %named : f32
        linalg.yield %square, %named : f32, f32
      } -> (!t, !t)
      return %r#0, %r#1 : !t, !t
    }"""
    printed = opt(text)
    assert "%square = " in printed
    module = Parser(quantdialect.make_context(), printed).parse_module()
    assert [r.tolist() for r in quantdialect.Program(module).run([[2, 3]])] == [[4, 9], [2, 3]]


def test_a_tensor_of_rank_zero_expands_to_ones_only():
    def expand(shape):
        sizes, type = shape.replace("x", ", "), f"tensor<{shape}xf32>"
        return f"""func.func @f(%x: tensor<f32>) {{
          %y = tensor.expand_shape %x [] output_shape [{sizes}] : tensor<f32> into {type}
          return
        }}"""

    assert "tensor.expand_shape" in opt(expand("1x1"))
    assert opt_command(stdin=expand("1x2")).code == 1
