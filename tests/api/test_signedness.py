"""An integer array must have the signedness that the model declares, if it declares one."""

import numpy as np
import pytest

import quantdialect
from quantdialect import Program, QuantError

SIGNED, UNSIGNED = np.int8([0, 100, -1]), np.uint8([0, 100, 255])


def from_text(element, attributes=""):
    type = f"tensor<3x{element}>"
    return quantdialect.parse(
        f"func.func @main(%x: {type} {attributes}) -> {type} {{ return %x : {type} }}"
    )


def assert_takes_only(program, right):
    wrong = UNSIGNED if right is SIGNED else SIGNED
    for given in right, right.tolist():
        np.testing.assert_array_equal(program(given), right, strict=True)
    with pytest.raises(QuantError, match=f"has dtype {wrong.dtype}, .* as {right.dtype}$"):
        program(wrong)
    with pytest.raises(QuantError, match=f"has the value {wrong[2]}"):
        program(wrong.tolist())


@pytest.mark.parametrize(
    ("element", "right"),
    [
        ("!quant.uniform<i8:f32, 0.5>", SIGNED),
        ("!quant.uniform<u8:f32, 0.5>", UNSIGNED),
        ("si8", SIGNED),
        ("ui8", UNSIGNED),
    ],
)
def test_types_in_text(element, right):
    assert_takes_only(Program(from_text(element)), right)


def test_a_signless_type_takes_both():
    program = Program(from_text("i8"))
    np.testing.assert_array_equal(program(UNSIGNED), program(SIGNED))


def test_a_compiled_module_remembers(tmp_path):
    pytest.importorskip("iree.compiler")
    quantdialect.compile_model(from_text("!quant.uniform<u8:f32, 0.5>"), tmp_path / "m.vmfb")
    assert_takes_only(Program(tmp_path / "m.vmfb"), UNSIGNED)


@pytest.mark.parametrize("right", [SIGNED, UNSIGNED])
@pytest.mark.parametrize("scale", [None, 0.5])
def test_tflite(right, scale, tmp_path):
    models = pytest.importorskip("tflite_models")
    m = models.Model()
    result = models.Tensor([3], right.dtype.type, scale)
    m.op("RESHAPE", [m.input(right, scale), models.constant([3])], result)
    assert_takes_only(Program(m.save(tmp_path / "m.tflite")), right)


@pytest.mark.parametrize("right", [SIGNED, UNSIGNED])
@pytest.mark.parametrize("size", ["3", "N"])
def test_onnx_and_its_saved_text(right, size, tmp_path):
    onnx = pytest.importorskip("onnx")
    type = f"{right.dtype}[{size}]"
    text = f'<ir_version:10, opset_import:["":21]> g({type} x) => ({type} y) {{y = Identity(x)}}'
    onnx.save(onnx.parser.parse_model(text), path := tmp_path / "m.onnx")
    assert_takes_only(Program(path), right)
    saved = quantdialect.print_module(quantdialect.load(path))
    assert_takes_only(Program(quantdialect.parse(saved)), right)
