"""Samples of several lengths, and what becomes of a calibrated module with dynamic sizes."""

from collections import Counter

import numpy as np
import pytest

import quantdialect
from quantdialect import Program, QuantError

from support import (
    DATA,
    assert_same,
    calibrate_command,
    compile_command,
    onnx_model,
    opt,
    run_command,
    run_in_onnx_runtime,
)

onnx = pytest.importorskip("onnx")

from decoders import decoder, decoder_inputs  # noqa: E402

SAMPLES = [decoder_inputs(*sizes) for sizes in [(1, 7, 0), (2, 1, 6), (1, 4, 9), (3, 5, 2)]]
UNSEEN = [decoder_inputs(*sizes) for sizes in [(2, 6, 0), (4, 1, 11)]]


def decibels(exact, actual):
    return 20 * np.log10(np.linalg.norm(exact) / np.linalg.norm(exact - actual))


def folder_of(path, samples):
    path.mkdir()
    for number, sample in enumerate(samples):
        np.savez(path / f"{number}.npz", **sample)
    return path


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    """The folder with `float.onnx`, `samples/` and the command's `int8.mlir`."""
    here = tmp_path_factory.mktemp("decoder")
    onnx.save(decoder(), here / "float.onnx")
    samples = folder_of(here / "samples", SAMPLES)
    outcome = calibrate_command(here / "float.onnx", "--input", samples, "-o", here / "int8.mlir")
    assert "output SNR" in outcome.out, outcome.err
    return here


@pytest.mark.parametrize("name", ["numpy", pytest.param("iree", marks=pytest.mark.long)])
def test_the_stored_module_runs_at_other_lengths(calibrated, name):
    program = Program(calibrated / "int8.mlir", fuse=True, engine=name)
    for inputs in UNSEEN:
        logits, *_ = run_in_onnx_runtime(decoder(), inputs)
        assert decibels(logits, program.run(inputs)[0]) > 25
    with pytest.raises(QuantError, match="the sizes do not fit"):
        program.run(decoder_inputs(1, 9, 9))


def test_the_command_and_the_function_agree(calibrated):
    module = quantdialect.calibrate(calibrated / "float.onnx", SAMPLES).module
    stored = Program(calibrated / "int8.mlir")
    assert_same(Program(module).run(UNSEEN[0])[0], stored.run(UNSEEN[0])[0])


def test_the_report_takes_a_folder(calibrated):
    flags = ["--input", calibrated / "samples", "--report"]
    outcome = run_command(
        calibrated / "int8.mlir", *flags, "--reference", calibrated / "float.onnx"
    )
    assert "in total, against the reference" in outcome.out, outcome.err


def test_an_onnx_file_keeps_the_dynamic_sizes(calibrated):
    outcome = compile_command(calibrated / "int8.mlir", "-o", path := calibrated / "out.onnx")
    assert outcome.code == 0, outcome.err
    for inputs in UNSEEN:
        exact, live = (run_in_onnx_runtime(m, inputs)[0] for m in (decoder(), onnx.load(path)))
        assert decibels(exact, live) > 25


def layers(module, shapes=None):
    text = quantdialect.print_module(module)
    fused = quantdialect.parse(opt(text, *flags_for(shapes or {}), "-p", "form-qnn-ops"))
    kinds = ("qnn.", "quant.qcast", "quant.dcast", "linalg.generic")
    return Counter(op.name for op in fused.walk() if op.name.startswith(kinds))


def flags_for(shapes):
    return [f"--shape={name}={'x'.join(map(str, shape))}" for name, shape in shapes.items()]


EXPORTS = [
    pytest.param(f"{name}_{way}", marks=pytest.mark.long)
    for name in ("bert", "gpt2", "llama")
    for way in ("dynamo", "script")
]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["decoder", *EXPORTS])
def test_the_layers_are_those_of_fixed_sizes(calibrated, name):
    path, sample = calibrated / "float.onnx", SAMPLES[3]
    if name != "decoder":
        path = DATA / f"pytorch/{name}.onnx"
        sample = {"ids": np.arange(18).reshape(2, 9), "mask": np.ones((2, 9), np.int64)}
    shapes = {key: x.shape for key, x in sample.items()}
    fixed, dynamic = (quantdialect.calibrate(path, [sample], shapes=s) for s in (shapes, None))
    assert dynamic.tensors == fixed.tensors
    assert dynamic.snr_db == pytest.approx(fixed.snr_db, abs=0.1)
    wanted = layers(fixed.module)
    assert layers(dynamic.module)["qnn.matmul"] == wanted["qnn.matmul"] > 0
    assert layers(dynamic.module, shapes) == wanted


@pytest.mark.long
def test_a_shape_gives_c(calibrated, tmp_path):
    flags = flags_for({key: x.shape for key, x in UNSEEN[1].items()})
    assert "--shape" in compile_command(calibrated / "int8.mlir", "-o", tmp_path / "a.c").err
    outcome = compile_command(calibrated / "int8.mlir", *flags, "-o", tmp_path / "a.c")
    assert outcome.code == 0, outcome.err


def test_a_size_of_one_that_is_broadcast_fixes_the_sizes(tmp_path):
    nodes = [("Shape", "x", "s", {}), ("Expand", "z s", "e", {}), ("MatMul", "e w", "y", {})]
    types = {"x": ("f4", ["n", 4]), "z": ("f4", ["m", 4])}
    model = onnx_model(nodes, types, ["y"], {"w": np.eye(4, dtype="f4")})
    onnx.save(model, path := tmp_path / "model.onnx")
    sample = {"x": np.ones((3, 4), "f4"), "z": np.float32([[1, -2, 3, 4]])}
    samples = folder_of(tmp_path / "samples", [sample])
    calibrate_command(path, "--input", samples, "-o", tmp_path / "out.mlir")
    actual = Program(tmp_path / "out.mlir")(**sample)
    np.testing.assert_allclose(actual, np.tile(sample["z"], (3, 1)), atol=0.05)


def test_folders_are_matched_by_name_and_read_in_order(tmp_path):
    text = """func.func @main(%a: tensor<1xf32>, %b: tensor<1xf32>) -> tensor<1xf32> {
      %y = arith.subf %a, %b : tensor<1xf32>
      return %y : tensor<1xf32> }"""
    a, b = tmp_path / "a", tmp_path / "b"
    for folder, factor in ((a, 3), (b, 1)):
        folder.mkdir()
        (folder / "._1.npy").write_text("not an array")
        for number in (10, 1, 2):
            np.save(folder / f"{number}.npy", np.float32([number * factor]))

    def run(*specs):
        flags = [part for spec in specs for part in ("--input", spec)]
        return run_command("-", *flags, "--output", tmp_path / "y.npy", stdin=text).err

    assert not run(a, b)
    assert np.load(tmp_path / "y.npy").tolist() == [[2], [4], [20]]
    assert "is no folder; if one input is, all must be" in run(a, b / "1.npy")
    (b / "2.npy").unlink()
    assert "has the sample '2'" in run(a, b)
    (tmp_path / "empty").mkdir()
    assert "needs one .npy or one .npz file for each sample" in run(tmp_path / "empty")
