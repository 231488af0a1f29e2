"""Calibrating models of many layers."""

import numpy as np
import pytest

from quantdialect import calibrate
from quantdialect.interpreter.engine import Interpreter
from quantdialect.passes.qnn_forming.tables import CodeFunction

from float_models import decibels, outputs, script
from support import onnx_model, run_in_onnx_runtime

onnx = pytest.importorskip("onnx")
X = np.random.default_rng(0).normal(size=(2, 8, 4)).astype(np.float32)


def rotations(count, path):
    """Halfway, a huge offset comes and goes, which swamps the grid of `shifted`."""
    random, nodes, x = np.random.default_rng(1), [], "x"
    constants = {"offset": np.float32([300, 0, 0, 0]), "same": np.eye(4, dtype=np.float32)}
    for number in range(count):
        constants[f"w{number}"] = np.linalg.qr(random.normal(size=(4, 4)))[0].astype(np.float32)
        nodes.append(("MatMul", f"{x} w{number}", x := f"h{number}", {}))
        if number == count // 2:
            nodes.append(("Gemm", f"{x} same offset", "shifted", {}))
            nodes.append(("Gemm", "shifted same offset", x := "restored", {"beta": -1.0}))
    onnx.save(model := onnx_model(nodes, {"x": X[0]}, [x], constants), path)
    return model


@pytest.mark.slow
def test_the_one_swamped_tensor_among_many_is_found(tmp_path):
    model = rotations(32, path := tmp_path / "deep.onnx")
    result = calibrate(path, [[x] for x in X])
    assert [tensor.layer for tensor in result.widened] == ["shifted"]
    exact = np.stack([run_in_onnx_runtime(model, {"x": x})[0] for x in X])
    assert decibels(exact, outputs(result.module, X)) > 22


@pytest.mark.long
def test_the_ops_that_are_run_grow_as_the_layers_do(tmp_path, monkeypatch):
    counts, run_op = [], Interpreter.run_op

    def counted(*arguments):
        counts[-1] += 1
        return run_op(*arguments)

    monkeypatch.setattr(Interpreter, "run_op", counted)
    for layers in (40, 120):
        rotations(layers, path := tmp_path / "deep.onnx")
        counts.append(0)
        calibrate(path, [[x] for x in X])
    assert 0 < counts[1] < 4 * counts[0]


@pytest.mark.slow
def test_the_search_for_tables_does_not_climb_a_residual_stream(tmp_path, monkeypatch):
    stack = script("benchmarks/deep_calibration.py")["feed_forward_stack"]
    counts, source = [], CodeFunction._source

    def counted(*arguments):
        counts[-1] += 1
        return source(*arguments)

    monkeypatch.setattr(CodeFunction, "_source", counted)
    for layers in (4, 6, 8):
        onnx.save(stack(layers, random := np.random.default_rng(0)), path := tmp_path / "m.onnx")
        counts.append(0)
        calibrate(path, [[random.standard_normal((8, 16))]])
    assert 0 < counts[1] - counts[0] == counts[2] - counts[1]
