"""Whatever in a file could change its meaning is obeyed or refused."""

import re

import numpy as np
import pytest

import quantdialect
from quantdialect import Program, QuantError

from support import run_command, run_in_onnx_runtime

onnx = pytest.importorskip("onnx")

from quantdialect.frontends.onnx import ops  # noqa: E402
from quantdialect.frontends.onnx.contrib import CONTRIB_FORMS  # noqa: E402

X = np.arange(32, dtype=np.float32).reshape(1, 2, 4, 4) / 8 - 2
CONSTANTS = {
    "w": np.ones((1, 2, 1, 1), np.float32),
    "two": np.ones(2, np.float32),
    "four": np.ones(4, np.float32),
    "sizes": np.int64([1, 2, 8, 8]),
    "s": np.float32(1),
    "z": np.int8(0),
}
MICROSOFT = '"": 21, "com.microsoft": 1'


def parsed(nodes, opsets='"": 21', functions="", ir_version=10):
    header = f"<ir_version: {ir_version}, opset_import: [{opsets}]>"
    graph = f"g(float[1, 2, 4, 4] x) => (float[a, b, c, d] y) {{ {nodes} }}"
    model = onnx.parser.parse_model(f"{header} {graph} {functions}")
    for name, values in CONSTANTS.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    return model


def function(name, body, domain="own", opset=21):
    return f'<domain: "{domain}", opset_import: ["": {opset}]> {name}(x) => (y) {{ {body} }}'


@pytest.fixture
def saved(tmp_path):
    def save(model):
        onnx.save(model, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save


REFUSED = {
    "has no attribute 'activation'": ['y = Conv<activation = "Relu">(x, w)'],
    "has no attribute 'axis'": ["y = Add<axis = 1>(x, four)", '"": 7'],
    "has no attribute 'axes'": ["y = ReduceSum<axes = [1]>(x)"],
    "has no attribute 'beta'": ["y = Elu<beta = 2.0>(x)"],
    "has no attribute 'approximate'": ['y = com.microsoft.Gelu<approximate = "">(x)', MICROSOFT],
    "cannot take 2 inputs": ["y = com.microsoft.Gelu(x, four)", MICROSOFT],
    "cannot give 2 outputs": ["y, extra = Relu(x)"],
    "attribute 'axis' twice": ["y = Softmax<axis = 1, axis = 2>(x)"],
    "refers to no function's": ["y = Softmax<axis: int = @axis>(x)"],
    "must be 0 or 1, not 2": ["y = ReduceSum<keepdims = 2>(x)"],
    "approximate 'fast' is not": ['y = Gelu<approximate = "fast">(x)'],
    "policy 'crop' is not": ['y = Resize<keep_aspect_ratio_policy = "crop">(x, , , sizes)'],
    "both scales and sizes": ["y = Resize(x, , four, sizes)"],
    "kernel_shape is [2, 2]": ["y = Conv<kernel_shape = [2, 2]>(x, w)"],
    "num_outputs is 4": ["y, rest = Split<axis = 2, num_outputs = 4>(x)"],
    "output_dtype is not": ["y = QuantizeLinear<output_dtype = 2>(x, s, z)"],
    "training mode": ["y, a, b, c, d = BatchNormalization(x, two, two, two, two)", '"": 9'],
    "output 1 is not supported": ["kept, y = Dropout(x)", '"": 9'],
    "also an input or an initializer": ["w = Neg(x)  y = Abs(w)"],
    "SAME_UPPER with a stride": ['y = Conv<auto_pad = "SAME_UPPER", strides = [4, 4]>(x, w)'],
    "SAME_LOWER with dilations": [
        'y = MaxPool<auto_pad = "SAME_LOWER", kernel_shape = [2, 2], dilations = [2, 2]>(x)'
    ],
    "opset 99, and the newest": ["y = Relu(x)", '"": 99'],
    "opset 6, and the oldest": ["y = Relu(x)", '"": 6'],
    "does not say which opset": ["y = Relu(x)", '"com.microsoft": 1'],
    "opset 2 of com.microsoft": ["y = com.microsoft.Gelu(x)", '"com.microsoft": 2'],
    "IR version 99": ["y = Relu(x)", '"": 21', "", 99],
    "opset 98, and the newest": ["y = own.F(x)", '"": 21', function("F", "y = Neg(x)", opset=98)],
    "function's opset 11": ["y = own.F(x)", '"": 21', function("F", "y = Softmax(x)", opset=11)],
    "cannot take 3 inputs": ["y = own.F(x, x, x)", '"": 21', function("F", "y = Neg(x)")],
    "two functions define 'own.F'": [
        "y = own.F(x)",
        '"": 21',
        function("F", "y = Neg(x)") + function("F", "y = Abs(x)"),
    ],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refused(saved, cause):
    with pytest.raises(QuantError, match=re.escape(cause)):
        quantdialect.load(saved(parsed(*REFUSED[cause])))


def test_an_attribute_that_a_converter_overlooks_is_refused(saved, monkeypatch):
    monkeypatch.setitem(ops.CONVERTERS, "LeakyRelu", ops.CONVERTERS["Relu"])
    with pytest.raises(QuantError, match="its attribute 'alpha' is not supported"):
        quantdialect.load(saved(parsed("y = LeakyRelu<alpha = 0.5>(x)")))


def test_every_op_has_the_form_that_its_runtime_gives_it():
    state = pytest.importorskip("onnxruntime.capi.onnxruntime_pybind11_state")
    assert {kind for kind in ops.CONVERTERS if not onnx.defs.has(kind)} == set(CONTRIB_FORMS)
    theirs = {
        f"{schema.domain}.{schema.name}".lstrip("."): schema
        for schema in state.get_all_operator_schema()
    }
    for kind, form in CONTRIB_FORMS.items():
        if kind.startswith(("qonnx.", "finn.", "onnx.brevitas.")):  # No runtime has QONNX's ops.
            continue
        schema = theirs[kind]
        types = {name: attribute.type.name for name, attribute in schema.attributes.items()}
        assert form == (schema.min_input, schema.max_input, types, schema.max_output), kind


@pytest.mark.parametrize(
    "parts",
    [
        ["y = com.microsoft.Gelu(x)", '"com.microsoft": 1'],
        ["y = Softmax(x)", '"": 13, "": 11'],
        ["y = Relu(x)", '"": 21', function("Relu", "y = Neg(x)", domain="")],
        ["y = Relu<__note = 1>(x)"],
        ["y = Resize<cubic_coeff_a = -0.5, extrapolation_value = 1.0>(x, , , sizes)"],
    ],
)
def test_obeyed(saved, parts):
    model = parsed(*parts)
    (expected,) = run_in_onnx_runtime(model, {"x": X})
    np.testing.assert_allclose(Program(saved(model))(X), expected, atol=1e-6)


@pytest.mark.parametrize("places", [[1, 6], [[0, 1], [1, 2]]])
def test_sparse_weights(saved, places):
    model = parsed("y = Mul(x, gain)")
    values = onnx.numpy_helper.from_array(np.float32([3, 5]), "gain")
    indices = onnx.numpy_helper.from_array(np.int64(places))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [4, 4]))
    (expected,) = run_in_onnx_runtime(model, {"x": X})
    np.testing.assert_array_equal(Program(saved(model))(X), expected)


def test_an_input_with_a_default(saved, tmp_path):
    model, gain = parsed("y = Mul(x, four)"), np.float32([1, 2, 3, 4])
    model.graph.input.insert(0, onnx.helper.make_tensor_value_info("four", 1, [4]))
    path, (expected,) = saved(model), run_in_onnx_runtime(model, {"x": X, "four": gain})
    np.testing.assert_array_equal(Program(path)(X), X)
    np.testing.assert_array_equal(Program(path, shapes={"four": [4]})(X, gain), expected)
    with pytest.raises(QuantError, match="no input 'four'"):
        Program(path)(x=X, four=gain)

    given = tmp_path / "given.npz"
    np.savez(given, four=gain, x=X, y=expected)
    assert run_command(path, "--input", given, "--expect", given).code == 0
    np.savez(given, four=[gain], x=[X], y=[expected])
    assert run_command(path, "--samples", "--input", given, "--expect", given).code == 0
