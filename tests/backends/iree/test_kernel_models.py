"""Real models leave IREE no loops of its own. The frontends' tests check their values."""

import pytest

import quantdialect
from quantdialect.backends.iree.input import iree_module
from quantdialect.backends.iree.target import find_target
from quantdialect.execution.entry import Entry
from quantdialect.execution.options import Options

from support import DATA

pytest.importorskip("iree.compiler")


@pytest.mark.parametrize("cpu", ["haswell", "cascadelake"])
@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("tflite/mobile_floatio.tflite", ["products", "depthwise"]),
        ("onnx/onnx_cnn_int8.onnx", ["products", "window"]),
        ("onnx/onnx_mlp_int4_block.onnx", ["rows"]),
    ],
)
def test_every_loop_gets_a_kernel(name, kinds, cpu):
    pytest.importorskip("onnx" if name.endswith(".onnx") else "ai_edge_litert")
    entry = Entry(DATA / name, Options(fuse=True))
    entry.lower()
    target = find_target("cpu", "x86_64-unknown-linux-gnu", cpu)
    text = quantdialect.print_module(iree_module([*entry.functions.values()], target, ""))
    assert "linalg." not in text
    for kind in kinds:
        assert f"_{kind}" in text
