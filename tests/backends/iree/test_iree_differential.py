"""Random small graphs on IREE, against ONNX Runtime and the NumPy engine."""

import pytest

import quantdialect
from quantdialect import Program
from quantdialect.backends.iree.kernels import planner
from quantdialect.frontends.marks import NeedsStaticShapes

from effort import DEVICE, ROUNDS
from support import assert_same

pytest.importorskip("iree.compiler")
pytest.importorskip("onnxruntime")

from random_graphs import RandomGraph


@pytest.mark.parametrize("seed", range(8 * ROUNDS))
def test_a_random_graph_has_one_answer(seed, tmp_path):
    graph = RandomGraph(seed, is_quantized=seed % 2 == 1, is_dynamic=seed % 4 >= 2)
    path = tmp_path / "graph.onnx"
    path.write_bytes(graph.model().SerializeToString())
    try:
        # As a module, it is compiled for dynamic sizes, where a file would be for each input.
        source = quantdialect.load(path)
    except NeedsStaticShapes:
        source = path
    for settings in (
        {},
        {"engine": "iree", "device": DEVICE or "cpu", "threads": 1 + seed // 4 % 2},
    ):
        program = Program(source, fuse=graph.is_quantized, **settings)
        for x, expected in zip(graph.feeds, graph.expected, strict=True):
            # Adding 0 makes every zero positive.
            assert_same(program(x) + 0, expected + 0, f"{settings}\n{graph}")


@pytest.mark.long
@pytest.mark.parametrize("seed", range(6 * ROUNDS))
def test_kernels_run_any_graph_of_dynamic_sizes(seed, tmp_path, monkeypatch):
    """Also one without integer weights, which would not get them."""
    monkeypatch.setattr(planner, "_has_integer_weights", lambda *_: True)
    test_a_random_graph_has_one_answer(1000 + seed // 2 * 4 + 2 + seed % 2, tmp_path)
