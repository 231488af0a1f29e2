"""The two promises: what the user docs showed keeps working, and stored files keep opening."""

import importlib
import json
import platform

import numpy as np
import pytest

import quantdialect

import released
from support import (
    DATA,
    assert_same,
    calibrate_command,
    compile_command,
    opt_command,
    run_command,
)

API = json.loads((DATA / "format2/api.json").read_text())
COMMANDS = {
    "quant-opt": opt_command,
    "quant-run": run_command,
    "quant-calibrate": calibrate_command,
    "quant-compile": compile_command,
}
on_x86_64_linux = pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="holds machine code"
)


@pytest.mark.parametrize("path", API["names"])
def test_a_released_name_keeps_its_members_and_arguments(path):
    module, _, name = path.rpartition(".")
    thing, before = getattr(importlib.import_module(module), name), API["names"][path]
    assert set(before["members"].split()) <= set(released.members(thing))
    if before["parameters"] is not None:
        old, new = before["parameters"].split(), released.parameters(thing)
        positional = [each for each in old if not each.startswith("*")]
        assert new[: len(positional)] == positional
        assert set(old) <= set(new)
        assert all("=" in each for each in set(new) - set(old))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_released_command_keeps_its_flags(command):
    offered = released.flags(COMMANDS[command]("--help").out)
    assert set(API["flags"][command].split()) <= set(offered)


@pytest.mark.parametrize("path", sorted(DATA.glob("format*/*.mlir")), ids=lambda path: path.name)
def test_stored_ir_opens_whole(path):
    style = {"generic": "generic" in path.suffixes[0], "debuginfo": "locations" in path.suffixes[0]}
    printed = quantdialect.print_module(quantdialect.load(path), **style)
    # An op of unknown location gets its place in the file, and only the module has none.
    assert printed.replace(f'loc("{path}":1:1)', "loc(unknown)") == path.read_text()


@pytest.mark.parametrize(
    ("stored", "recording", "outputs"),
    [
        ("format1/onnx_cnn_int8.imported.mlir", "onnx/onnx_cnn_int8", "outputs"),
        ("format1/onnx_cnn_int8.lowered.mlir", "onnx/onnx_cnn_int8", "outputs"),
        ("format1/onnx_cnn_int8.fused.mlir", "onnx/onnx_cnn_int8", "outputs_optimized"),
        ("format2/onnx_cnn_int8.formed.mlir", "onnx/onnx_cnn_int8", "outputs_optimized"),
        ("format2/mlp_int8.tflite_micro.mlir", "tflite/mlp_int8", "tflite_micro"),
        ("format2/mlp_int8.litert.mlir", "tflite/mlp_int8", "litert"),
    ],
)
def test_stored_ir_still_gives_its_runtimes_outputs(stored, recording, outputs):
    program, data = quantdialect.Program(DATA / stored), np.load(DATA / f"{recording}.npz")
    assert_same([program(sample) for sample in data["inputs"]], data[outputs])


def test_a_stored_tflite_import_still_gives_tflite_micros_outputs():
    from tflite_models import run_on

    program = quantdialect.Program(DATA / "format2/unet_int8.imported.mlir")
    (type,) = program.argument_types
    codes = np.random.default_rng(0).integers(-128, 128, type.get_shape(), dtype=np.int8)
    expected = run_on("tflite-micro", (DATA / "tflite/unet_int8.tflite").read_bytes(), [codes])
    assert_same(program(codes), expected[0])


@on_x86_64_linux
def test_a_stored_vmfb_still_gives_its_runtimes_outputs():
    pytest.importorskip("iree.runtime")
    program = quantdialect.Program(DATA / "format2/mlp_int8.litert.vmfb")
    data = np.load(DATA / "tflite/mlp_int8.npz")
    assert_same([program(sample) for sample in data["inputs"]], data["litert"])


@on_x86_64_linux
def test_a_stored_vmfb_still_takes_any_length():
    pytest.importorskip("iree.runtime")
    program = quantdialect.Program(DATA / "format2/any_length.vmfb")
    assert_same(program(np.float32([0.3, 0.8, 9])), [0.5, 1, 1.5])
    assert_same(program(np.float32([-1])), [0])
