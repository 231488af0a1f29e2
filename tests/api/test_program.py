"""Choosing a function, naming its inputs and fixing their sizes."""

from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import quantdialect
from quantdialect import Program, QuantError
from quantdialect.execution import specializations as versions

from support import assert_same, onnx_model, opt, opt_command, outside, run_in_onnx_runtime

A, B = np.float32([[1, 2], [3, 4]]), np.float32([[0, 1], [0, 0]])
SUBTRACT = """func.func @main(%a: tensor<2x2xf32>, %self: tensor<2x2xf32>) -> (!t, !t) {
  %y = arith.subf %a, %self : !t
  return %y, %y : !t, !t
}""".replace("!t", "tensor<2x2xf32>")


def test_inputs_bind_by_name_and_results_share_nothing(engine):
    program = Program(quantdialect.parse(SUBTRACT), engine=engine)
    for first, second in (
        program(self=B, a=A),
        program(A, self=B),
        program.run({"self": B, "a": A}),
    ):
        first[:] = 0
        assert_same(second, A - B)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: program(A * n, B)[0], range(200)))
    assert_same(results, [A * n - B for n in range(200)])


@pytest.mark.parametrize(
    ("positional", "named", "message"),
    [
        ([A], {"b": B}, "there is no input 'b'; the inputs are 'a', 'self'"),
        ([A], {"a": B}, "input 'a' is given both by position and by name"),
        ([], {"a": B}, "there is no value for 'self'"),
    ],
)
def test_a_wrong_name_is_an_error(positional, named, message):
    with pytest.raises(QuantError, match=message):
        Program(quantdialect.parse(SUBTRACT))(*positional, **named)


def test_a_call_stays_in_its_own_module():
    part = """module @mN {
      func.func private @k() -> i32 { %c = arith.constant N : i32
        return %c : i32 }
      func.func @fN() -> i32 { %c = func.call @k() : () -> i32
        return %c : i32 }
    }\n"""
    module = quantdialect.parse(part.replace("N", "1") + part.replace("N", "2"))
    assert [Program(module, name)() for name in ("f1", "f2", "m1::k", "@m2::@k")] == [1, 2, 1, 2]
    with pytest.raises(QuantError, match="name the one to run: m1::k, m2::k"):
        Program(module, "k")


def saved(tmp_path, nodes, inputs, constants):
    model = onnx_model(nodes, inputs, ["y"], constants)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    return model, tmp_path / "m.onnx"


def test_a_model_that_computes_with_sizes_is_not_imported_for_each(tmp_path, engine):
    nodes = [("Shape", "x", "s", {}), ("ConstantOfShape", "s", "z", {}), ("Max", "x z", "y", {})]
    model, path = saved(tmp_path, nodes, {"x": ("f4", ["N", 2])}, {})
    program = Program(path, engine=engine)
    path.unlink()
    spy = mock.patch.object(versions, "lowered", side_effect=versions.lowered)
    with spy as lowered:
        for x in (A - 2, A[:1] - 2, B - 2, A[1:]):
            assert_same(program(x), run_in_onnx_runtime(model, {"x": x})[0])
    # Without integer weights, IREE also gets a version for the first sizes.
    assert lowered.call_count == {"numpy": 0, "iree": 2}[engine]
    assert [str(*program.argument_types), str(*program.result_types)] == [
        "tensor<?x2xf32>",
        "tensor<?x2xf32>",
    ]
    with pytest.raises(QuantError, match=r"input 0 has shape \[2, 1\]"):
        program(A[:, :1])


def test_a_dynamic_size_of_one_stretches(tmp_path, engine):
    types = {"a": ("f4", ["N", 2]), "b": ("f4", ["M", 2])}
    program = Program(saved(tmp_path, [("Sub", "a b", "y", {})], types, {})[1], engine=engine)
    tall = np.tile(A, (2, 1))
    for a, b in [(A, B), (A[:1], B), (tall, 2 * tall), (tall, B[:1]), (A[:0], B[:0])]:
        assert_same(program(a, b), a - b)
    with pytest.raises(QuantError):
        program(tall, B)


@pytest.fixture
def network(tmp_path):
    """With every kind of op whose sizes are operands."""
    nodes = [
        ("QuantizeLinear", "x s", "q", {}),
        ("DequantizeLinear", "q s", "d", {}),
        ("ConvTranspose", "d w", "up", {"strides": [2, 1]}),
        ("Conv", "up w", "conv", {"pads": [1] * 4, "strides": [1, 2]}),
        ("Concat", "conv conv", "both", {"axis": 1}),
        ("ReduceMax", "both axes", "top", {}),
        ("Flatten", "top", "y", {}),
    ]
    constants = {"s": np.float32(1), "w": np.ones((2, 2, 3, 3), "f4"), "axes": [3]}
    model, path = saved(tmp_path, nodes, {"x": ("f4", ["N", 2, "H", 5])}, constants)
    return model, opt_command(path).out


@pytest.mark.parametrize("flags", [[], ["--quant-to-arith"]])
def test_a_shape_reaches_the_whole_of_an_mlir_function(network, flags):
    model, text = network
    x = np.arange(120, dtype=np.float32).reshape(3, 2, 4, 5)
    fixed = opt(opt(text, *flags), "--shape", "x=3x2x4x5")
    assert ("?" in text, "?" in fixed) == (True, False)
    assert_same(Program(quantdialect.parse(fixed))(x), run_in_onnx_runtime(model, {"x": x})[0])
    assert "tensor<3x36xf32>" in outside("mlir-opt-22", stdin=fixed).out


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (["c=2"], "there is no input 'c' to give a shape to; the inputs are a, b"),
        (["a=2x2"], "input 'a' is a tensor<?xf32>, so it cannot have the shape [2, 2]"),
        (["a=-1"], "--shape takes a name and sizes, as in x=1x128, not 'a=-1'"),
        (["a=1", "a=2"], "--shape is given twice for 'a'"),
        (["a=1", "b=2"], "its operands have shapes [1] and [2]"),
    ],
)
def test_a_wrong_shape_is_an_error(shapes, message):
    text = """func.func @f(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
      %y = arith.subf %a, %b : tensor<?xf32>
      return %y : tensor<?xf32>
    }"""
    code, out, err = opt_command(*(f"--shape={shape}" for shape in shapes), stdin=text)
    assert (code, out) == (1, "")
    assert message in err.splitlines()[0]
