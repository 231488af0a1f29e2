"""Models that ONNX Runtime has quantized, compiled once and run at many sizes beside it."""

from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from quantized_graphs import QuantizedGraph

from quantdialect import Program
from quantdialect.backends.iree.compiler import CompilerInput

from support import run_in_onnx_runtime

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
quantization = pytest.importorskip("onnxruntime.quantization")
pytest.importorskip("iree.compiler")

DATA = Path(__file__).parents[2] / "data"


@pytest.fixture
def compilations():
    with mock.patch.object(
        CompilerInput, "compile", autospec=True, side_effect=CompilerInput.compile
    ) as spy:
        yield spy


@pytest.mark.long
@pytest.mark.parametrize("name", ["bert_script", "llama_dynamo"])
def test_a_transformer_at_every_length(name, tmp_path, compilations):
    model, path = onnx.load(DATA / "pytorch" / f"{name}.onnx"), tmp_path / "model.onnx"
    del model.graph.value_info[:]
    quantization.quantize_dynamic(model, path, reduce_range=True)
    program = Program(path, engine="iree", runtime="onnxruntime", cache=False)
    model, errors = onnx.load(path), []
    for length in range(1, 33):
        ids = np.random.default_rng(length).integers(0, 50, (1 + length % 3, length))
        inputs = {"ids": ids, "mask": np.ones_like(ids)}
        expected = run_in_onnx_runtime(model, inputs)[0]
        errors.append(np.abs(program(**inputs) - expected).max() / np.abs(expected).max())
    # A float sum in another order now and then moves a code by one.
    assert np.median(errors) < 1e-6
    assert max(errors) < 0.05
    assert compilations.call_count == 1


@pytest.mark.long
def test_a_cnn_has_the_same_bits_at_every_batch(tmp_path, compilations):
    model = onnx.load(DATA / "onnx" / "onnx_cnn_int8.onnx")
    del model.graph.value_info[:]
    for info in (*model.graph.input, *model.graph.output):
        info.type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.save(model, path := tmp_path / "model.onnx")
    program = Program(path, engine="iree", runtime="onnxruntime", cache=False)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options)
    for batch in (*range(1, 10), 33):
        x = np.random.default_rng(batch).standard_normal((batch, 3, 8, 8), np.float32)
        expected = session.run(None, {"x": x})[0]
        np.testing.assert_array_equal(program(x), expected, strict=True)
    assert compilations.call_count == 1


@pytest.mark.long
@pytest.mark.parametrize(("channels", "before_a_call"), [(8, 1), (256, 0)])
def test_a_large_convolution_of_floats_waits_for_its_sizes(
    channels, before_a_call, tmp_path, compilations
):
    g, random = QuantizedGraph(), np.random.default_rng(0)
    x = g.input(random.integers(0, 2, (1, channels, 5)).astype("f4"), ["n", channels, "length"])
    taps = random.integers(-1, 2, (channels, channels, 3)).astype("f4")
    rows = g.node("Transpose", g.node("Conv", x, taps), perm=[0, 2, 1])
    codes = g.node("QuantizeLinear", rows, np.float32(1), np.uint8(128))
    g.output("MatMulInteger", codes, random.integers(-9, 9, (channels, 4)).astype("i1"))
    program = Program(g.save(tmp_path), engine="iree", cache=False)
    assert compilations.call_count == before_a_call
    np.testing.assert_array_equal(program.run(g.feeds), run_in_onnx_runtime(g.model(), g.feeds))
    assert compilations.call_count == 1
