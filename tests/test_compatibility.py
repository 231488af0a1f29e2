"""The two promises: released names keep working, and stored IR keeps opening."""

import importlib
import json

import numpy as np
import pytest

import quantdialect

import released
from support import DATA, assert_same, opt_command, run_command

STORED = DATA / "format1"


def test_every_released_name_takes_the_same_arguments():
    for path, before in json.loads((STORED / "api.json").read_text()).items():
        module, _, name = path.rpartition(".")
        thing = getattr(importlib.import_module(module), name)
        if not before:
            continue
        now = released.describe(thing)
        old, new = before["parameters"].split(), now["parameters"].split()
        positional = [each for each in old if not each.startswith("*")]
        assert new[: len(positional)] == positional, path
        assert set(old) <= set(new), path
        assert all("=" in each for each in set(new) - set(old)), path
        assert set(before["members"].split()) <= set(now["members"].split()), path


@pytest.mark.parametrize("command", [opt_command, run_command], ids=["quant-opt", "quant-run"])
def test_every_released_flag_is_still_there(command, request):
    flags = (STORED / f"{request.node.callspec.id}.flags").read_text().split()
    assert set(flags) <= set(command("--help").out.replace(",", " ").split())


@pytest.mark.parametrize("path", sorted(STORED.glob("*.mlir")), ids=lambda path: path.name)
def test_stored_ir_opens_whole(path):
    style = {"generic": "generic" in path.suffixes[0], "debuginfo": "locations" in path.suffixes[0]}
    printed = quantdialect.print_module(quantdialect.load(path), **style)
    # An op of unknown location gets its place in the file, and only the module has none.
    assert printed.replace(f'loc("{path}":1:1)', "loc(unknown)") == path.read_text()


@pytest.mark.parametrize(
    ("name", "recorded"),
    [
        ("onnx_cnn_int8.imported", "outputs"),
        ("onnx_cnn_int8.lowered", "outputs"),
        ("onnx_cnn_int8.fused", "outputs_optimized"),
    ],
)
def test_stored_ir_still_gives_onnx_runtimes_outputs(name, recorded):
    program, data = (
        quantdialect.Program(STORED / f"{name}.mlir"),
        np.load(DATA / "onnx/onnx_cnn_int8.npz"),
    )
    assert_same([program(sample) for sample in data["inputs"]], data[recorded])
