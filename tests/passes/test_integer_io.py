import numpy as np
import pytest

import quantdialect

from support import DATA, opt, opt_command

MOVED = """
!in = !quant.uniform<u8:f32, 0.5:128>
!out = !quant.uniform<i8:f32, 2.0:-3>
func.func @main(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<2x3xf32> into tensor<6xf32>
  %q = quant.qcast %flat : tensor<6xf32> to tensor<6x!in>
  %real = quant.dcast %q : tensor<6x!in> to tensor<6xf32>
  %r = quant.qcast %real : tensor<6xf32> to tensor<6x!out>
  %y = quant.dcast %r : tensor<6x!out> to tensor<6xf32>
  %rows = tensor.expand_shape %y [[0, 1]] output_shape [2, 3] : tensor<6xf32> into tensor<2x3xf32>
  %empty = tensor.empty() : tensor<3x2xf32>
  %columns = linalg.transpose ins(%rows : tensor<2x3xf32>) outs(%empty : tensor<3x2xf32>)
    permutation = [1, 0]
  return %columns : tensor<3x2xf32>
}"""


def test_casts_are_found_behind_data_movement(engine):
    text = opt(MOVED, "--integer-io")
    assert "xf32>" not in next(line for line in text.split("\n") if "@main" in line)
    codes = np.uint8([[0, 100, 128], [132, 200, 252]])
    result = quantdialect.Program(quantdialect.parse(text), engine=engine)(codes)
    np.testing.assert_array_equal(result, ((codes - 128.0) / 4 - 3).T.astype(np.int8), strict=True)


def test_a_model_gives_the_codes_of_its_recorded_outputs():
    pytest.importorskip("onnx")
    module = quantdialect.parse(opt_command(DATA / "onnx/onnx_mlp_uint8.onnx", "--integer-io").out)
    signature = module.body.block.first_op.function_type
    before, after = (types.data[0].element_type for types in (signature.inputs, signature.outputs))
    program, recorded = quantdialect.Program(module), np.load(DATA / "onnx/onnx_mlp_uint8.npz")
    for x, y in zip(recorded["inputs"], recorded["outputs"], strict=True):
        codes = np.clip(np.rint(x / np.float32(before.scale)) + before.zero_point, 0, 255)
        expected = np.rint(y / after.scale) + after.zero_point
        np.testing.assert_array_equal(program(codes.astype(np.uint8)), expected)


@pytest.mark.parametrize(
    "other_reader",
    [
        "arith.negf %x : f32",
        "quant.qcast %x : f32 to !quant.uniform<i8:f32, 0.25>",
        'quant.qcast %x {rounding = "up"} : f32 to !q',
    ],
)
def test_an_input_that_is_needed_as_a_float_stays(other_reader):
    type = other_reader.split(" to " if " to " in other_reader else " : ")[1]
    text = f"""
        !q = !quant.uniform<i8:f32, 0.5>
        func.func @main(%x: f32) -> (!q, {type}) {{
          %a = quant.qcast %x : f32 to !q
          %b = {other_reader}
          return %a, %b : !q, {type}
        }}"""
    outcome = opt_command("--integer-io", stdin=text)
    assert outcome.out == opt(text)
    assert "keeps input 0 as floats" in outcome.err
