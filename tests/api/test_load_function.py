"""`load` never ignores the function that it is asked for."""

import pytest

import quantdialect

from support import DATA


@pytest.mark.parametrize("name", ["onnx/onnx_cnn_int8.onnx", "format2/mlp_int8.litert.mlir"])
def test_a_file_without_signatures_takes_no_function(name):
    with pytest.raises(quantdialect.QuantError, match=r"only a \.tflite model has"):
        quantdialect.load(DATA / name, function="decode")
