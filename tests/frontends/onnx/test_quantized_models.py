"""
Whole models in each form that ONNX Runtime's quantizers write.

One flipped tie spreads through a network, so a model is held to ONNX Runtime's own distance from
the float model. `--float-models` names a folder of models to try in every form.
"""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from quantized_graphs import onnx, session

from quantdialect import Program

from effort import FLOAT_MODELS
from support import DATA, assert_same, opt_command

quantization = pytest.importorskip("onnxruntime.quantization")
n_bits = pytest.importorskip("onnxruntime.quantization.matmul_nbits_quantizer")

TYPES, FORMATS = quantization.QuantType, quantization.QuantFormat
MOBILE = DATA / "onnx_float/mobile_mixed.onnx"


def inputs_for(path, seed):
    random, inputs = np.random.default_rng(seed), {}
    for info in session(path).get_inputs():
        shape = [
            n if isinstance(n, int) else 24 if axis else 1 for axis, n in enumerate(info.shape)
        ]
        if "float" in info.type:
            inputs[info.name] = random.standard_normal(shape, np.float32)
        else:
            inputs[info.name] = random.integers(
                *((1, 2) if "mask" in info.name else (0, 50)), shape
            )
    return inputs


def static(source, target, **settings):
    class Samples(quantization.CalibrationDataReader):
        remaining = (inputs_for(source, seed) for seed in range(4))

        def get_next(self):
            return next(self.remaining, None)

    quantization.quantize_static(source, target, Samples(), **settings)


def in_blocks(source, target, **settings):
    config = n_bits.DefaultWeightOnlyQuantConfig(block_size=16, **settings)
    quantizer = n_bits.MatMulNBitsQuantizer(onnx.load(source), algo_config=config)
    quantizer.process()
    onnx.save(quantizer.model.model, target)


unsigned = partial(static, activation_type=TYPES.QUInt8)
FORMS = {
    "qdq_int8": partial(static, per_channel=True),
    "qdq_uint8": unsigned,
    "qdq_uint16": partial(static, activation_type=TYPES.QUInt16),
    "qdq_int4_weights": partial(unsigned, weight_type=TYPES.QInt4, per_channel=True),
    "qoperator": partial(unsigned, quant_format=FORMATS.QOperator, per_channel=True),
    "qoperator_uint8": partial(unsigned, quant_format=FORMATS.QOperator, weight_type=TYPES.QUInt8),
    "dynamic_int8": partial(quantization.quantize_dynamic, per_channel=True),
    "dynamic_uint8": partial(quantization.quantize_dynamic, weight_type=TYPES.QUInt8),
    "blocks": partial(in_blocks, is_symmetric=True, op_types_to_quantize=("MatMul", "Gather")),
    "blocks_zero_points": partial(in_blocks, op_types_to_quantize=("MatMul", "Gather")),
    "blocks_8_bits": partial(in_blocks, bits=8),
    "blocks_qdq": partial(in_blocks, is_symmetric=True, quant_format=FORMATS.QDQ),
}

if FLOAT_MODELS:
    CASES = [(path, form) for path in sorted(FLOAT_MODELS.glob("*.onnx")) for form in FORMS]
else:
    BERT = DATA / "pytorch/bert_dynamo.onnx"
    CASES = [(MOBILE, form) for form in ("qdq_int4_weights", "qoperator", "dynamic_uint8")]
    CASES += [(BERT, form) for form in ("qoperator_uint8", "dynamic_int8", "blocks", "blocks_qdq")]


def decibels(reference, outputs):
    return 20 * np.log10(np.linalg.norm(reference) / np.linalg.norm(reference - outputs))


def outputs_of(run, samples):
    return np.stack([run(inputs)[0] for inputs in samples])


def in_onnx_runtime(path, samples):
    return outputs_of(partial(session(path, is_optimized=True).run, None), samples)


@pytest.mark.parametrize(("source", "form"), CASES, ids=lambda part: Path(part).stem)
def test_a_form_is_as_near_the_float_model_as_in_onnx_runtime(tmp_path, source, form):
    FORMS[form](source, path := tmp_path / "quantized.onnx")
    samples = [inputs_for(source, seed) for seed in range(10, 13)]
    reference = in_onnx_runtime(source, samples)
    expected = decibels(reference, in_onnx_runtime(path, samples))
    for fuse in (False, True):
        actual = decibels(reference, outputs_of(Program(path, fuse=fuse).run, samples))
        # Above 70 dB the form has found nothing to quantize, and only float noise is left.
        assert abs(min(actual, 70) - min(expected, 70)) < 3


@pytest.fixture(scope="module")
def with_softmax(tmp_path_factory):
    """HardSwish, squeeze-excite, Resize, Concat, AveragePool, and now Softmax."""
    model = onnx.load(MOBILE)
    (output,) = model.graph.output
    model.graph.node.append(onnx.helper.make_node("Softmax", [output.name], ["shares"]))
    output.name = "shares"
    onnx.save(model, path := tmp_path_factory.mktemp("mobile") / "float.onnx")
    return path


def test_a_mobile_net_is_integers_from_its_first_cast_to_its_last(tmp_path, with_softmax):
    FORMS["qdq_int8"](with_softmax, path := tmp_path / "quantized.onnx")
    outcome = opt_command(path, "--fuse-quant-ops=explain")
    lines = [line for line in outcome.out.split("\n") if re.search(r"[ x<]f(32|64)\b", line)]
    with_floats = [line.split()[2] for line in lines if " = " in line[:20]]
    assert (with_floats, outcome.err) == (["quant.qcast", "quant.dcast"], "")
    samples = [inputs_for(with_softmax, seed) for seed in range(10, 13)]
    reference = in_onnx_runtime(with_softmax, samples)
    actual = decibels(reference, outputs_of(Program(path, fuse=True).run, samples))
    assert abs(actual - decibels(reference, in_onnx_runtime(path, samples))) < 3


def test_a_mobile_net_of_qoperators_has_onnx_runtimes_bits(tmp_path, with_softmax):
    FORMS["qoperator"](with_softmax, path := tmp_path / "quantized.onnx")
    samples = [inputs_for(with_softmax, seed) for seed in range(10, 13)]
    assert_same(outputs_of(Program(path).run, samples), in_onnx_runtime(path, samples))
