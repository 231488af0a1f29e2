"""`quant-run --report`, against figures worked out with NumPy."""

import json

import numpy as np
import pytest

import quantdialect

from support import DATA, run_command

pytestmark = pytest.mark.filterwarnings("ignore::quantdialect.QuantWarning")
MODEL = r"""
!t = tensor<1000xf32>
func.func @main(%x: !t, %s: f32, %z: i8) -> (!t, !t, tensor<1000xi8>, !t, !t) {
  %wide = quant.const_fake_quant %x {min = -64.0 : f32, max = 63.5 : f32, num_bits = 8}
    : !t loc("wide $x^$")
  %slid = quant.const_fake_quant %x {min = 1.0 : f32, max = 2.875 : f32, num_bits = 4}
    : !t loc("slid")
  %operands = quant.quantize %x, %s, %z {is_signed = true} : (!t, f32, i8) -> tensor<1000xi8>
  %floats = quant.quantize_and_dequantize %x
    {min = -1.0 : f32, max = 1.0 : f32, scale = 0.25 : f32}
    : !t loc("floats")
  %w = arith.constant dense<1.0> : !t
  %exact = quant.const_fake_quant %w {min = 0.0 : f32, max = 255.0 : f32, num_bits = 8}
    : !t loc("exact")
  return %wide, %slid, %operands, %floats, %exact : !t, !t, tensor<1000xi8>, !t, !t
}
"""
X = np.random.default_rng(0).normal(0, 1, (3, 1000)).astype(np.float32)


def decibels(x, y):
    x = x.astype(float)
    return 10 * np.log10(np.sum(x**2) / np.sum((x - y) ** 2))


def test_the_figures_and_their_order():
    calls = [(x, 2**-6, 0) for x in X]
    costs = quantdialect.report(quantdialect.parse(MODEL, "m.mlir"), calls)
    assert [cost.name for cost in costs] == ["wide $x^$", "floats", "slid", "m.mlir:8:15", "exact"]
    costs.sort(key=lambda cost: cost.snr_db)
    assert [cost.name for cost in costs] == ["slid", "floats", "wide $x^$", "m.mlir:8:15", "exact"]
    grids = [(0.125, 0, 15), (0.25, -4, 4), (0.5, -128, 127), (2**-6, -128, 127)]
    for cost, (scale, low, high) in zip(costs, grids, strict=False):
        steps = np.rint(X / scale)
        codes = np.clip(steps, low, high)
        assert cost.values == X.size
        assert cost.clipped == np.mean(codes != steps)
        assert cost.levels_used == np.unique(codes).size / (high - low + 1)
        assert cost.snr_db == pytest.approx(decibels(X, codes * scale), rel=1e-12)
        relu = pytest.approx(decibels(np.maximum(X, 0), codes * scale), rel=1e-12)
        assert cost.relu_snr_db == (relu if low == 0 else None)
    assert (costs[-1].snr_db, costs[-1].levels_used) == (np.inf, 1 / 256)
    assert costs[0].type == "!quant.uniform<u8<0:15>:f32, 1.250000e-01>"


def test_table_json_and_chart(tmp_path):
    pytest.importorskip("matplotlib")
    np.savez(tmp_path / "in.npz", X[0], np.float32(2**-6), np.int8(0))
    arguments = "-", "--input", tmp_path / "in.npz"
    table = run_command(*arguments, "--report", "--plot", tmp_path / "chart.svg", stdin=MODEL)
    rows = json.loads(run_command(*arguments, "--report", "--json", stdin=MODEL).out)
    assert (table.code, table.err.count("warning"), rows[-1]["snr_db"]) == (0, 1, None)
    for line, row in zip(table.out.splitlines()[1:], rows, strict=True):
        assert row["name"] in line
        assert f"{row['clipped']:.2%}" in line
        assert (
            row["name"].replace("<", "&lt;").replace(">", "&gt;")
            in (tmp_path / "chart.svg").read_text()
        )


def test_an_onnx_model_lists_its_nodes():
    onnx = pytest.importorskip("onnx")
    path = DATA / "onnx/onnx_mlp_int8_pairs.onnx"
    inputs = np.load(path.with_suffix(".npz"))["inputs"]
    costs = quantdialect.report(path, [[x] for x in inputs])
    nodes = [node.name for node in onnx.load(path).graph.node if node.op_type == "QuantizeLinear"]
    assert sorted(cost.name for cost in costs) == sorted(nodes)
