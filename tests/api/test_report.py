"""`quant-run --report`, against figures worked out with NumPy."""

import json

import numpy as np
import pytest

import quantdialect

from float_models import B1, W1, W2, decibels, mlp, mlp_inputs
from support import DATA, run_command, uniform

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
    assert "cannot see what clipping costs" in table.err
    for line, row in zip(table.out.splitlines()[1:], rows, strict=True):
        assert row["name"] in line
        assert row["layer"] in line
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


def rounded(x, scale, low=-128, high=127):
    return np.clip(np.rint(x / scale), low, high) * scale


def test_weights_and_clipping_show_only_against_a_reference():
    scales = np.abs(W2).max(axis=0) / 7
    weights = uniform("i4", "f32", scales, [0] * 6, 1)
    codes = np.rint(W2 / scales).astype(int).tolist()
    text = mlp().replace("%active = func.call @relu(%hidden)", "%unused = func.call @relu(%hidden)")
    text = text.replace(
        "  %zeros = arith.constant dense<0.0> : tensor<4x6xf32>",
        f"""%q = quant.qcast %hidden : tensor<4x16xf32> to tensor<4x16x!quant.uniform<u8:f32, 0.02>>
        %active = quant.dcast %q : tensor<4x16x!quant.uniform<u8:f32, 0.02>> to tensor<4x16xf32>
        %codes = arith.constant dense<{codes}> : tensor<16x6xi4>
        %typed = quant.scast %codes : tensor<16x6xi4> to tensor<16x6x{weights}>
        %w4 = quant.dcast %typed : tensor<16x6x{weights}> to tensor<16x6xf32>
        %zeros = arith.constant dense<0.0> : tensor<4x6xf32>""",
    ).replace("%active, %w2", "%active, %w4")
    # A first sample of zeros must not decide which tensors belong together.
    x = np.concatenate([np.zeros((1, 4, 64), np.float32), mlp_inputs(3)])
    model, calls = quantdialect.parse(text), [[sample] for sample in x]
    hidden, w4 = np.maximum(x.astype(float) @ W1 + B1, 0), rounded(W2, scales)
    codes = rounded(hidden, 0.02, 0, 255)

    (row,) = quantdialect.report(model, calls)
    assert (row.layer, row.total_snr_db) == ("linalg.matmul %hidden", None)
    baseline = np.minimum(hidden, 255 * 0.02) @ w4
    assert row.output_snr_db == pytest.approx(decibels(baseline, codes @ w4), abs=0.01)

    rows = quantdialect.report(model, calls, reference=quantdialect.parse(mlp()))
    assert {row.is_weights: (row.layer, round(row.output_snr_db, 2)) for row in rows} == {
        False: ("linalg.matmul %hidden", round(decibels(hidden @ W2, codes @ W2), 2)),
        True: ("linalg.matmul %scores", round(decibels(hidden @ W2, hidden @ w4), 2)),
    }
    assert rows[0].total_snr_db == pytest.approx(decibels(hidden @ W2, codes @ w4), abs=0.01)

    with pytest.warns(quantdialect.QuantWarning, match="no match there: 1"):
        quantdialect.report(model, calls, reference=quantdialect.parse(mlp(w2=W2[::-1])))
    other = "func.func @main(%x: !t) -> !t { return %x : !t }"
    for type, message in (("4x64", "gives results of shapes"), ("5", "takes other inputs")):
        reference = quantdialect.parse(f"!t = tensor<{type}xf32>\n{other}")
        with pytest.raises(quantdialect.QuantError, match=message):
            quantdialect.report(model, calls, reference=reference)


ON_CODES = """
!q = !quant.uniform<u8:f32, 0.03:130>
#all = affine_map<(i, j) -> (i, j)>
#rows = affine_map<(i, j) -> (i)>
func.func private @rounded(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = quant.const_fake_quant %x {min = 0.0 : f32, max = 15.0 : f32, num_bits = 4}
    : tensor<?xf32> loc("in a callee")
  return %y : tensor<?xf32>
}
func.func @main(%x: tensor<?x4xf32>) -> tensor<?xf32> {
  %q = quant.qcast %x : tensor<?x4xf32> to tensor<?x4x!q> loc("codes")
  %codes = quant.scast %q : tensor<?x4x!q> to tensor<?x4xi8>
  %filler = arith.constant -116 : i8
  %padded = tensor.pad %codes low[0, 1] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %filler : i8
  } : tensor<?x4xi8> to tensor<?x5xi8>
  %c0 = arith.constant 0 : index
  %count = tensor.dim %codes, %c0 : tensor<?x4xi8>
  %empty = tensor.empty(%count) : tensor<?xi8>
  %zero = arith.constant 0 : i8
  %start = linalg.fill ins(%zero : i8) outs(%empty : tensor<?xi8>) -> tensor<?xi8>
  %largest = linalg.generic
    {indexing_maps = [#all, #rows], iterator_types = ["parallel", "reduction"]}
    ins(%padded : tensor<?x5xi8>) outs(%start : tensor<?xi8>) {
  ^bb0(%code: i8, %best: i8):
    %next = arith.maxui %code, %best : i8
    linalg.yield %next : i8
  } -> tensor<?xi8>
  %typed = quant.scast %largest : tensor<?xi8> to tensor<?x!q>
  %real = quant.dcast %typed : tensor<?x!q> to tensor<?xf32>
  %y = func.call @rounded(%real) : (tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}"""


def test_rounding_is_taken_out_of_ops_on_codes_and_out_of_callees():
    samples = [X[0].reshape(-1, 4), X[1, :400].reshape(-1, 4)]
    x, calls = np.concatenate(samples), [[sample] for sample in samples]

    def largest(x):
        return np.maximum(x.max(axis=1), 10 * 0.03)

    exact = largest(np.minimum(x, 125 * 0.03))
    rows = quantdialect.report(quantdialect.parse(ON_CODES), calls)
    assert {row.name: row.output_snr_db for row in rows} == {
        "in a callee": pytest.approx(decibels(exact, np.rint(exact)), abs=0.01),
        "codes": pytest.approx(decibels(exact, largest(rounded(x, 0.03, -130, 125))), abs=0.01),
    }
    bare = ON_CODES.replace("x4xf32>) -> tensor<?xf32>", "x4xf32>) -> tensor<?xi8>")
    bare = bare.removesuffix("%y : tensor<?xf32>\n}") + "%largest : tensor<?xi8>\n}"
    (row,) = [
        row for row in quantdialect.report(quantdialect.parse(bare), calls) if row.name == "codes"
    ]
    assert row.output_snr_db == pytest.approx(rows[1].output_snr_db)
    rows = quantdialect.report(quantdialect.parse(ON_CODES.replace("maxui", "xori")), calls)
    assert (rows[-1].name, rows[-1].output_snr_db) == ("codes", None)


def test_a_function_that_returns_before_its_last_block():
    real, codes = "tensor<?xf32>", "tensor<?x!quant.uniform<i8:f32, 0.5>>"
    module = quantdialect.parse(f"""
        func.func @main(%x: {real}) -> {real} {{
          cf.br ^round
        ^end(%y: {real}):
          return %y : {real}
        ^round:
          %q = quant.qcast %x : {real} to {codes}
          %r = quant.dcast %q : {codes} to {real}
          cf.br ^end(%r : {real})
        }}""")
    x = np.float32([0.3, -1.1, 2.6])
    (row,) = quantdialect.report(module, [[x]])
    assert row.output_snr_db == pytest.approx(decibels(x, rounded(x, 0.5)), abs=0.01)


def test_a_table_is_a_line_between_its_codes():
    table = np.rint(np.tanh(np.arange(-128, 128) / 64) * 2**14).astype(int)
    text = f"""
    !x = tensor<1000x!quant.uniform<i8:f32, 0.015625>>
    !y = tensor<1000x!quant.uniform<i16:f32, {2**-14:.20f}>>
    func.func @main(%x: tensor<1000xf32>) -> !y {{
      %q = quant.qcast %x : tensor<1000xf32> to !x
      %y = qnn.lookup %q {{table = dense<{table.tolist()}> : tensor<256xi16>}} : (!x) -> !y
      return %y : !y
    }}"""
    worst, _ = quantdialect.report(quantdialect.parse(text), [[x] for x in X])
    exact = np.tanh(np.clip(X, -2, 127 / 64))
    expected = decibels(exact, np.tanh(rounded(X, 1 / 64)))
    assert worst.output_snr_db == pytest.approx(expected, abs=0.05)


def test_wide_codes_are_counted_without_sorting_them_all_for_each_sample(monkeypatch):
    module = quantdialect.parse("""
    !q = tensor<30x!quant.uniform<i32:f32, 1.0e-4>>
    func.func @main(%x: tensor<30xf32>) -> !q {
      %y = quant.qcast %x : tensor<30xf32> to !q
      return %y : !q
    }""")
    sizes, sort = [], np.sort
    monkeypatch.setattr(np, "sort", lambda values: sizes.append(values.size) or sort(values))
    (cost,) = quantdialect.report(module, [[x] for x in X.reshape(-1, 30)])
    assert cost.levels_used == np.unique(np.rint(X.astype(float) / 1e-4)).size / 2**32
    assert X.size / 2 < sum(sizes) < 4 * X.size


def test_a_nan_counts_as_clipped():
    x = np.where(np.arange(1000) < 10, np.nan, 0.25).astype(np.float32)
    costs = quantdialect.report(quantdialect.parse(MODEL), [(x, 2**-6, 0)])
    assert sorted(cost.clipped for cost in costs) == [0, 0.01, 0.01, 0.01, 0.01]
