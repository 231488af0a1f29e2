"""`compare_runtimes` and `quant-run --against`, checked by the runtimes themselves."""

import json

import numpy as np
import pytest
from tflite_cases import Cases
from tflite_models import constant

import quantdialect

from support import DATA, run_command

pytest.importorskip("ai_edge_litert")


def network(layers):
    """The first layers of a model whose two runtimes part at its second."""
    m = Cases(0, np.int8)
    x = m.random([64, 16], 0.05, 0)
    for name in ["relu", "dense", "add", "wide"][:layers]:
        y = m.result([64, 16], 0.1, 0)
        y.name = name
        if name in ("dense", "wide"):
            weights = constant(m.values([16, 16]), np.int8, 2**-8 if name == "dense" else 2**-6)
            x = m.op("FULLY_CONNECTED", [x, weights, None], y)
        else:
            x = m.op(name.upper(), [x] * (1 + (name == "add")), y)
    return m


@pytest.fixture
def files(tmp_path):
    model = network(4)
    np.save(tmp_path / "x.npy", model.arguments[0])
    return model.save(tmp_path / "m.tflite"), "--input", tmp_path / "x.npy"


def test_each_layers_difference_is_that_of_the_runtimes(files, engine):
    samples = [network(4).arguments] * 2
    *rows, result = quantdialect.compare_runtimes(files[0], samples, "litert", engine=engine)
    assert [row.name for row in rows] == ["relu", "dense", "add", "wide"]
    assert [row.parts_here for row in (*rows, result)] == [False, True, False, False, False]
    for layers, row in enumerate(rows, 1):
        a, b = (np.int32(network(layers).run_on(name)[0]) for name in ("tflite-micro", "litert"))
        expected = 2 * a.size, 2 * (a != b).sum(), np.abs(a - b).max()
        assert (row.count, row.differing, row.largest) == expected
    assert result.largest == rows[-1].largest > rows[1].largest


def test_the_command(files):
    lines = run_command(*files, "--against", "litert").out.splitlines()
    assert lines[0] == "It first parts from litert at dense; layers alike before it: 1."
    assert lines[2].split()[::3] == ["*", "qnn.matmul"]
    rows = json.loads(run_command(*files, "--against", "litert", "--json").out)
    assert f"{rows[1]['differing'] / rows[1]['count']:.2%}" in lines[2]
    same = run_command(*files, "--against", "litert", "--runtime", "litert")
    assert same.out == "Every layer and result is the same under litert.\n"


def test_casts_in_floats_against_a_runtime():
    pytest.importorskip("onnx")
    model = DATA / "onnx" / "onnx_cnn_int8.onnx"
    samples = [[x] for x in np.load(model.with_suffix(".npz"))["inputs"]]
    rows = quantdialect.compare_runtimes(model, samples, "tflite-micro")
    names = ["x_QuantizeLinear", "r_QuantizeLinear", "y_QuantizeLinear", "result y"]
    assert [row.name for row in rows] == names
    assert [row.largest for row in rows[:2]] == [0, 1]


def test_what_cannot_be_compared_is_refused(files):
    with pytest.raises(quantdialect.QuantError, match="it holds the arithmetic of tflite-micro"):
        quantdialect.compare_runtimes(quantdialect.load(files[0]), [], "litert")
    with pytest.raises(quantdialect.QuantError, match="no values to compare"):
        quantdialect.compare_runtimes(files[0], [], "litert")
    assert "one at a time" in run_command(*files, "--against", "litert", "--report").err
