"""`runtime=onnxruntime` on whole QDQ models, against ONNX Runtime's optimized session."""

import logging

import numpy as np
import pytest

import quantdialect

from support import DATA, assert_same

onnxruntime = pytest.importorskip("onnxruntime")
quantization = pytest.importorskip("onnxruntime.quantization")


def test_a_mobile_network_has_every_bit_of_onnx_runtime(tmp_path, engine, caplog):
    caplog.set_level(logging.ERROR)
    source, path = DATA / "onnx/mobile_plain.onnx", tmp_path / "model.onnx"
    (input,) = onnxruntime.InferenceSession(source).get_inputs()
    images = np.float32(np.random.default_rng(0).normal(size=(8, 1, *input.shape[1:])))

    class Samples(quantization.CalibrationDataReader):
        feeds = ({input.name: image} for image in images[:2])

        def get_next(self):
            return next(self.feeds, None)

    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        source, path, Samples(), per_channel=True, activation_type=unsigned
    )
    options = onnxruntime.SessionOptions()
    # Without this, its kernels for processors that lack VNNI saturate at 16 bits.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options)
    program = quantdialect.Program(path, engine=engine, runtime="onnxruntime")
    for image in images:
        (expected,) = session.run(None, {input.name: image})
        assert len(np.unique(expected)) > 3
        assert_same(program(image), expected)
