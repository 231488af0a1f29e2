"""A new batch gives the file's result for each sample, or LiteRT's resized one, or an error."""

import numpy as np
import pytest
from tflite_cases import Cases
from tflite_models import constant

from quantdialect import Program, QuantError


def chain(shape, *steps, **marks):
    """A step is an op, its constants, its result's shape and its options."""
    m = Cases(0, np.float32)
    x = m.input(m.values(shape), name="x", **marks)
    for kind, constants, result, options in steps:
        inputs = [x, x] if kind == "CONCATENATION" else [x, *map(constant, constants)]
        x = m.op(kind, inputs, m.result(result), **options)
    return m


def reshape(target, result=None):
    return "RESHAPE", [target], result or target, {}


def softmax(*shape):
    return "SOFTMAX", [], shape, {"beta": 1.0}


def resized(m, size, tmp_path):
    batch = m.values([size, *m.arguments[0].shape[1:]])
    return batch, Program(m.save(tmp_path / "m.tflite"), shapes={"x": batch.shape})(batch)


@pytest.mark.parametrize(
    "steps",
    [
        [reshape([1, -1], [1, 6]), softmax(1, 6)],
        [reshape([3, 2]), softmax(3, 2), reshape([1, 6])],
        [reshape([1, 3, 2]), ("TRANSPOSE", [[0, 2, 1]], [1, 2, 3], {}), reshape([-1, 6], [1, 6])],
        [("STRIDED_SLICE", [[0, 1, 2], [1, 2, 0], [1, 1, -1]], [1, 1, 2], {})],
        [reshape([1, 6]), ("CONCATENATION", [], [1, 12], {"axis": 1})],
    ],
)
def test_samples_stay_apart(steps, tmp_path):
    m = chain([1, 2, 3], *steps)
    batch, result = resized(m, 3, tmp_path)
    expected = np.concatenate([m.run_on("litert", [x[None]])[0] for x in batch])
    np.testing.assert_allclose(result, expected, rtol=1e-6, strict=True)


@pytest.mark.parametrize("size", [2, 6])
def test_the_new_batch_need_be_no_multiple(size, tmp_path):
    m = chain([4, 2, 3], ("SLICE", [[0, 1, 0], [4, 1, 3]], [4, 1, 3], {}), reshape([4, 3]))
    batch, result = resized(m, size, tmp_path)
    np.testing.assert_array_equal(result, batch[:, 1], strict=True)


@pytest.mark.parametrize(
    "step",
    [
        ("TRANSPOSE", [[1, 0]], [3, 2], {}),
        ("MEAN", [[0]], [3], {}),
        ("CONCATENATION", [], [4, 3], {"axis": 0}),
        ("TILE", [[2, 1]], [4, 3], {}),
        ("PAD", [[[1, 1], [0, 0]]], [4, 3], {}),
        ("SLICE", [[1, 0], [1, 3]], [1, 3], {}),
        ("STRIDED_SLICE", [[0, 0], [0, 0], [-1, 1]], [2, 3], {"beginMask": 3, "endMask": 3}),
    ],
)
def test_a_layer_that_mixes_samples_is_refused(step, tmp_path):
    with pytest.raises(QuantError, match=rf"RESHAPE \('t2'\) has .* and {step[0]} \('t.'\) does"):
        resized(chain([1, 6], reshape([2, 3]), step), 2, tmp_path)


def test_the_batch_is_not_taken_for_another_axis(tmp_path):
    with pytest.raises(QuantError, match="SOFTMAX"):
        resized(chain([1, 6], reshape([6]), softmax(6)), 2, tmp_path)
    with pytest.raises(QuantError, match=r"\[3, -1\] does not say which size holds the new batch"):
        resized(chain([1, 6], reshape([3, -1], [3, 2])), 2, tmp_path)


def test_a_graph_that_needs_no_change_is_resized_as_in_litert(tmp_path):
    steps = reshape([3, -1], [3, 2]), ("MEAN", [[0]], [2], {})
    m = chain([1, 6], *steps, signature=[-1, 6])
    batch, result = resized(m, 2, tmp_path)
    np.testing.assert_allclose(result, m.run_on("litert", [batch])[0], atol=1e-6, strict=True)
