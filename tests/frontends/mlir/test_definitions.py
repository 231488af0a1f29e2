"""Whatever an op of another producer states is obeyed, or the op is refused."""

import numpy as np
import pytest

import quantdialect
from quantdialect import Program, QuantError

from support import Function, assert_same, opt, outside


def generic(f, name, operands, type, rest=""):
    names, types = (", ".join(column) for column in zip(*operands, strict=True))
    return f.op(f'"stablehlo.{name}"({names}) {rest} : ({types}) -> {type}', type)


DOT = """dot_dimension_numbers = #stablehlo.dot<
  lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0]>"""
CONV = """{dimension_numbers = #stablehlo.conv<[b, f, 0]x[o, i, 0]->[b, f, 0]>,
  batch_group_count = 1, feature_group_count = 1}"""


def test_what_irees_own_lowering_misses(engine):
    pytest.importorskip("iree.compiler")
    f = Function()
    bytes = f.argument(np.uint8([200, 255]), "tensor<2xui8>")
    signed = f.argument(np.int8([2, -1]))
    f.expect(generic(f, "dot_general", [bytes, signed], "tensor<i32>", f"{{{DOT}}}"), 145)
    f.expect(generic(f, "dot", [bytes, bytes], "tensor<ui32>"), 105025)
    image = f.argument(np.uint8([[[200, 255]]]), "tensor<1x1x2xui8>")
    f.expect(generic(f, "convolution", [image, image], "tensor<1x1x1xi32>", CONV), [[[105025]]])

    flags = f.argument(np.array([True, True]), "tensor<2xi1>")
    f.expect(generic(f, "add", [flags, flags], flags.type), [True, True])
    f.expect(generic(f, "dot", [flags, flags], "tensor<i1>"), True)
    false = f.argument(np.array(False), "tensor<i1>")
    adding = """({ ^bb0(%p: tensor<i1>, %q: tensor<i1>):
      %r = "stablehlo.add"(%p, %q) : (tensor<i1>, tensor<i1>) -> tensor<i1>
      "stablehlo.return"(%r) : (tensor<i1>) -> () }) {dimensions = array<i64: 0>}"""
    f.expect(generic(f, "reduce", [flags, false], "tensor<i1>", adding), True)

    zero = f.argument(np.uint8(0), "tensor<ui8>")
    f.expect(generic(f, "reduce", [bytes, zero], "tensor<ui32>", adding.replace("i1", "ui32")), 455)

    rows = f.argument(np.float32([1, 3, 2, 4]).reshape(1, 1, 2, 2))
    taps = f.argument(np.float32([1, 1, 10, 10]).reshape(1, 2, 1, 2))
    depthwise = """{dimension_numbers = #stablehlo.conv<[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]>,
      window_reversal = array<i1: false, true>, batch_group_count = 1, feature_group_count = 2}"""
    sums = generic(f, "convolution", [rows, taps], "tensor<1x1x1x2xf32>", depthwise)
    f.expect(sums, [[[[12, 34]]]])

    x = f.argument(np.float32([1 + 2**-10, 0]))
    algorithm = """algorithm = #stablehlo.dot_algorithm<lhs_precision_type = bf16,
      rhs_precision_type = bf16, accumulation_type = f32, lhs_component_count = 1,
      rhs_component_count = 1, num_primitive_operations = 1,
      allow_imprecise_accumulation = false>"""
    f.expect(generic(f, "dot_general", [x, x], "tensor<f32>", f"{{{DOT}, {algorithm}}}"), 1)

    floats = f.argument(np.float32([300, -300, np.nan, -1.7, 3e9, -np.inf]))
    for element, expected in [
        ("i8", [127, -128, 0, -1, 127, -128]),
        ("ui8", [255, 0, 0, 0, 255, 0]),
        ("i32", [300, -300, 0, -1, 2**31 - 1, -(2**31)]),
    ]:
        f.expect(generic(f, "convert", [floats], f"tensor<6x{element}>"), expected)
    f.check(engine)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ('"tf.Relu"(%x) {max_value = 6.0}', "attribute 'max_value' is unknown"),
        ('"stablehlo.abs"(%x) <{saturate = true}>', "attribute 'saturate' is unknown"),
        ('"arith.truncf"(%x) {roundingmode = 1 : i32}', "has a rounding mode other than"),
    ],
)
def test_an_unknown_attribute_does_not_run(op, message):
    text = f"""func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {{
      %y = {op} : (tensor<2xf32>) -> tensor<2xf32>
      return %y : tensor<2xf32> }}"""
    with pytest.raises(QuantError, match=message):
        Program(quantdialect.parse(text))


CALLER = """
!q = tensor<2x!quant.uniform<i8:f32, 0.5>>
func.func private @callee(%x: !q) -> !q {
  return %x : !q
}
func.func @main(%x: !q) -> !q {
  %y = CALL : (!q) -> !q
  %z = func.call @callee(%y) : (!q) -> !q
  return %z : !q
}"""


def test_a_partitioned_call_runs():
    text = CALLER.replace("CALL", '"tf.PartitionedCall"(%x) {f = @callee, config = ""}')
    assert_same(Program(quantdialect.parse(text))(np.int8([3, -4])), [3, -4])


@pytest.mark.parametrize("flag", ["--quant-to-arith", "--strip-func-quant-types"])
@pytest.mark.parametrize("call", ['"tf.Map"(%x) {f = @callee}', '"tf.Case"(%x) {fs = [@callee]}'])
def test_the_callee_of_a_foreign_op_keeps_its_types(flag, call):
    callee, main = quantdialect.parse(opt(CALLER.replace("CALL", call), flag)).body.ops
    foreign = next(op for op in main.walk() if op.name == "builtin.unregistered")
    assert foreign.operand_types == callee.function_type.inputs.data
    assert foreign.result_types == callee.function_type.outputs.data
    assert "quant" not in str(main.function_type)


def test_mlir_reads_a_lowered_tfl_quantize_between_integers():
    text = """
      !a = tensor<4x!quant.uniform<i8:f32, 0.5>>
      !b = tensor<4x!quant.uniform<u8:f32, 1.0:128>>
      func.func @main(%x: !a) -> !b {
        %y = "tfl.quantize"(%x) {qtype = !b} : (!a) -> !b
        return %y : !b
      }"""
    lowered = opt(text, "--import-quant-ops", "--lower-quant-ops")
    codes = Program(quantdialect.parse(lowered))(np.int8([2, 3, -4, 127]))
    assert_same(codes, [129, 130, 126, 192])
    outside("mlir-opt-22", stdin=lowered)


@pytest.mark.parametrize(("element", "other"), [("i8", np.uint8), ("ui8", np.int8)])
def test_an_input_keeps_its_signedness(element, other):
    pytest.importorskip("iree.compiler")
    f = Function()
    x = f.argument(np.ones(2, other), f"tensor<2x{element}>")
    f.expect(generic(f, "convert", [x], "tensor<2xf32>"))
    with pytest.raises(QuantError, match="int8"):
        f.run()


def test_a_large_unsigned_index_is_clamped_to_the_end(engine):
    pytest.importorskip("iree.compiler")
    f = Function()
    x, zero = f.argument(np.float32([10, 20, 30])), f.argument(np.float32([0]))
    far = f.argument(np.uint64(2**63), "tensor<ui64>")
    places = f.argument(np.uint64([[2**64 - 1], [1]]), "tensor<2x1xui64>")
    sizes = "slice_sizes = array<i64: 1>"
    numbers = """dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0],
      start_index_map = [0], index_vector_dim = 1>"""
    f.expect(
        generic(f, "gather", [x, places], "tensor<2xf32>", f"{{{numbers}, {sizes}}}"), [30, 20]
    )
    f.expect(generic(f, "dynamic_slice", [x, far], zero.type, f"{{{sizes}}}"), [30])
    f.expect(generic(f, "dynamic_update_slice", [x, zero, far], x.type), [10, 20, 0])
    ramp = f.argument(np.arange(256, dtype=np.float32))
    byte = f.argument(np.uint8([200]), "tensor<1xui8>")
    axes = "{dim = 0, batch_dims = 0}"
    f.expect(generic(f, "torch_index_select", [ramp, byte], zero.type, axes), [200])
    f.check(engine)


@pytest.mark.parametrize("op", ["tf.Identity", "stablehlo.abs"])
@pytest.mark.parametrize("function", ["inner", "main"])
def test_a_signless_input_takes_no_unsigned_array(op, function):
    pytest.importorskip("iree.compiler")
    text = f"""!t = tensor<1xi8>
    func.func @inner(%x: !t) -> !t {{
      %y = "{op}"(%x) : (!t) -> !t
      return %y : !t }}
    func.func @main(%x: !t) -> !t {{
      %y = func.call @inner(%x) : (!t) -> !t
      return %y : !t }}"""
    program = Program(quantdialect.parse(text), function)
    assert program(np.int8([7])).tolist() == [7]
    with pytest.raises(QuantError, match=r"has dtype uint8, but .* as int8"):
        program(np.uint8([200]))
