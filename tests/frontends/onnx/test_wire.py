"""Large weights are read in place, and the model is otherwise what protobuf makes of it."""

import ml_dtypes
import numpy as np
import pytest
from quantized_graphs import QuantizedGraph, onnx

wire = pytest.importorskip("quantdialect.frontends.onnx.wire")


def model_with_weights():
    graph, values = QuantizedGraph(), np.arange(150_001) % 7
    arrays = [values.astype(dtype) for dtype in ("f4", ml_dtypes.int4, ml_dtypes.bfloat16)]
    for array in (*arrays, values[:5]):
        graph.output("Identity", array)
    return graph.model(), arrays


def test_weights_are_views_of_the_file():
    model, arrays = model_with_weights()
    data = model.SerializeToString()
    parsed, large = wire.parse_model(data)
    assert list(large) == ["c0", "c1", "c2"]
    for tensor, array, proto in zip(large.values(), arrays, model.graph.initializer, strict=False):
        assert (tensor.array().dtype, tensor.array().tolist()) == (array.dtype, array.tolist())
        assert np.shares_memory(tensor.raw(), np.frombuffer(data, np.uint8))
        proto.ClearField("raw_data")
    assert parsed == model


def test_weights_that_do_not_fit_their_shape_are_left_to_the_usual_checks():
    model, _ = model_with_weights()
    model.graph.initializer[0].dims[0] += 1
    parsed, large = wire.parse_model(model.SerializeToString())
    assert "c0" not in large
    assert parsed.graph.initializer[0] == model.graph.initializer[0]


def test_a_file_that_is_cut_off_fails_where_protobuf_does():
    data = model_with_weights()[0].SerializeToString()
    for length in (*range(1, 60), 1000, 600_100, len(data) - 30, len(data) - 1):
        outcomes = []
        for parse in (wire.parse_model, onnx.ModelProto.FromString):
            try:
                parse(data[:length])
                outcomes.append("read")
            except wire.DecodeError:
                outcomes.append("refused")
        assert outcomes[0] == outcomes[1], length
