"""Whole models from both of PyTorch's exporters, with dynamic axes, against ONNX Runtime."""

import numpy as np
import pytest

from quantdialect import Program

from support import DATA, opt_command, outside, run_in_onnx_runtime

onnx = pytest.importorskip("onnx")

PATHS = sorted(DATA.glob("pytorch/*.onnx"))
ON_IREE = ("unet_script", "bert_script", "llama_dynamo")


def inputs_for(path, batch, size):
    random = np.random.default_rng(size)
    if path.stem.startswith(("bert", "gpt2", "llama")):
        mask = np.ones((batch, size), np.int64)
        mask[0, -2:] = 0
        return {"ids": random.integers(0, 50, (batch, size)), "mask": mask}
    sides = (16, 16) if path.stem.startswith("vit") else (size, size + 3)
    return {"x": random.normal(size=(batch, 3, *sides)).astype(np.float32)}


def check(program, path, batch, size):
    inputs = inputs_for(path, batch, size)
    (expected,) = run_in_onnx_runtime(onnx.load(path), inputs)
    actual = program(**inputs)
    assert actual.shape == expected.shape
    # 100 dB.
    assert np.linalg.norm(actual - expected) < 1e-5 * np.linalg.norm(expected)


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_one_program_takes_any_sizes(path):
    program = Program(path)
    check(program, path, batch=1, size=12)
    check(program, path, batch=3, size=17)


@pytest.mark.long(name="unet_script")
@pytest.mark.long(name="llama_dynamo")
@pytest.mark.parametrize("name", ON_IREE)
def test_on_the_iree_engine(name):
    pytest.importorskip("iree.compiler")
    path = DATA / f"pytorch/{name}.onnx"
    check(Program(path, engine="iree"), path, batch=2, size=13)


@pytest.mark.parametrize(
    ("name", "shape"), [("unet_dynamo", "x=1x3x9x9"), ("gpt2_script", "ids=1x5")]
)
def test_mlir_reads_the_imported_module(name, shape):
    outcome = opt_command(DATA / f"pytorch/{name}.onnx", "--shape", shape)
    assert "linalg.generic" in outside("mlir-opt-22", stdin=outcome.out).out
