"""Calibration and the report on imported models, against the runtimes themselves."""

import warnings

import numpy as np
import pytest

import quantdialect
from quantdialect import calibrate
from quantdialect.passes import FormQnnOpsPass

from float_models import decibels, formed, outputs, script

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
PEER, MOBILE = script("benchmarks/calibration.py"), script("examples/mobile.py")
SAMPLES, UNSEEN = MOBILE["images"](16, seed=1), MOBILE["images"](16, seed=2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The float model, and what each of ONNX Runtime's calibrators makes of it."""
    folder = tmp_path_factory.mktemp("mobile")
    onnx.save(MOBILE["Builder"](seed=0).model(), folder / "float.onnx")
    for method in PEER["METHODS"]:
        PEER["quantize"](folder / "float.onnx", folder / f"{method}.onnx", SAMPLES, method)
    return folder


def test_it_beats_onnx_runtimes_calibrators_on_unseen_inputs(folder):
    expected, *theirs = (
        PEER["run"](onnx.load(folder / f"{name}.onnx"), UNSEEN)
        for name in ("float", *PEER["METHODS"])
    )
    module = calibrate(folder / "float.onnx", [[x] for x in SAMPLES]).module
    assert decibels(expected, outputs(module, UNSEEN)) > 1 + max(
        decibels(expected, actual) for actual in theirs
    )
    counts = formed(module)
    assert (counts["quant.qcast"], counts["qnn.conv"], counts["quant.dcast"]) == (1, 8, 1)


def test_the_report_agrees_with_onnx_runtime_one_quantizer_at_a_time(folder):
    exact, path, few = onnx.load(folder / "float.onnx"), folder / "Percentile.onnx", UNSEEN[:4]
    truth = PEER["one_at_a_time"](exact, onnx.load(path), few)
    rows = quantdialect.report(path, [[x] for x in few], reference=folder / "float.onnx")
    assert {row.name: row.output_snr_db for row in rows} == pytest.approx(truth, abs=0.2)
    total = decibels(PEER["run"](exact, few), PEER["run"](onnx.load(path), few))
    assert rows[0].total_snr_db == pytest.approx(total, abs=0.5)
    named = {row.name: (row.layer, row.is_weights) for row in rows}
    assert named["stem.relu6_QuantizeLinear"] == ("stem", False)
    assert named["block1.depthwise.weight_DequantizeLinear"] == ("block1.depthwise", True)

    # These ranges were made from these samples, so nothing is clipped but by a ReLU6.
    path, few = folder / "MinMax.onnx", SAMPLES[:8]
    truth = PEER["one_at_a_time"](exact, onnx.load(path), few)
    rows = quantdialect.report(path, [[x] for x in few])
    ours, theirs = [row.output_snr_db for row in rows], [truth[row.name] for row in rows]
    assert PEER["rank_correlation"](ours, theirs) > 0.9
    folded = [row for row in rows if row.snr_db < 5]
    assert len(folded) > 3
    assert all(row.output_snr_db > 50 for row in folded)


def test_the_report_is_the_same_on_qnn_ops(folder):
    calls, reference = [[x] for x in UNSEEN[:2]], folder / "float.onnx"
    sources = folder / "MinMax.onnx", quantdialect.load(folder / "MinMax.onnx", runtime="litert")
    assert any(op.name == "qnn.conv" for op in sources[1].walk())
    casts, qnn = (quantdialect.report(source, calls, reference=reference) for source in sources)
    expected = [row.output_snr_db for row in casts if row.layer != "flatten"]
    assert [row.output_snr_db for row in qnn] == pytest.approx(expected, abs=0.2)


class Graph(MOBILE["Builder"]):
    def saved(self, path, shape, element=onnx.TensorProto.FLOAT):
        value = onnx.helper.make_tensor_value_info
        ends = [value("x", element, shape)], [value(self.nodes[-1].output[0], element, None)]
        graph = onnx.helper.make_graph(self.nodes, "g", *ends, self.constants)
        versions = {"opset_imports": [onnx.helper.make_opsetid("", 21)], "ir_version": 10}
        model = onnx.shape_inference.infer_shapes(onnx.helper.make_model(graph, **versions))
        onnx.save(model, path)
        return model

    def dense(self, x, name, inputs, outputs):
        weights = self.constant(f"{name}.w", self.random.normal(0, inputs**-0.5, (inputs, outputs)))
        return self.node("MatMul", name, x, weights)

    def number(self, value):
        return self.constant(f"c{len(self.constants)}", np.array(value))


def varied(path):
    g = Graph(seed=1)
    x = g.conv("x", "first", 4, 3, 3, 3)
    gate = g.node("Sigmoid", "gate", g.node("Mul", "steep", x, g.number(1.7)))
    swish = g.node("Mul", "swish", x, gate)
    left = g.node("AveragePool", "average", swish, kernel_shape=[2, 2], strides=[2, 2])
    right = g.node(
        "MaxPool", "max", g.conv("x", "side", 4, 3, 1, 1), kernel_shape=[2, 2], strides=[2, 2]
    )
    x = g.node("Concat", "joined", left, g.node("Relu", "relu", right), axis=1)
    x = g.node("Tanh", "tanh", g.conv(x, "mix", 4, 8, 1, 1))
    x = g.node("Sigmoid", "logistic", g.dense(g.node("Flatten", "flat", x), "dense", 64, 12))
    g.node("Softmax", "softmax", g.dense(x, "scores", 12, 5))
    return g.saved(path, ["batch", 3, 8, 8])


@pytest.mark.parametrize(
    ("runtime", "bits"),
    [(None, 8), ("tflite-micro", 8), ("litert", 16), ("xnnpack", 8), ("onnxruntime", 8)],
)
def test_each_runtimes_constraints(runtime, bits, tmp_path):
    model, samples = varied(tmp_path / "m.onnx"), SAMPLES[:6, :, :, ::4, ::4]
    calls = [[x] for x in samples]
    result = calibrate(tmp_path / "m.onnx", calls, runtime=runtime, activation_bits=bits)
    actual = outputs(result.module, [np.concatenate(samples)], runtime=runtime)[0]
    assert decibels(PEER["run"](model, samples)[:, 0], actual) > 32
    casts = [op for op in result.module.walk() if op.name == "quant.qcast"]
    types = {getattr(op.location, "desc", None): op.result.type.element_type for op in casts}
    grids = {name.data if name else "x": (t.scale, t.zero_point) for name, t in types.items()}
    # One table spans the swish, and the ReLU after the pool takes no quantizer before it.
    assert not grids.keys() & {"steep", "gate", "side", "max"}
    assert {t.is_signed for t in types.values()} == {runtime != "onnxruntime"}
    assert grids["relu"] == grids["average"] == grids["joined"]
    assert (grids["swish"] == grids["average"]) == (runtime not in (None, "onnxruntime"))
    if runtime == "tflite-micro":
        assert grids["logistic"] == grids["softmax"] == (1 / 256, -128)
        assert grids["tanh"] == (1 / 128, 0)
    elif runtime == "litert":
        assert grids["logistic"] == grids["softmax"] == grids["tanh"] == (1 / 32768, 0)
        assert not any(zero_point for _, zero_point in grids.values())
    elif runtime == "onnxruntime":
        assert grids["softmax"] == (1 / 256, 0)
    if bits == 8:
        counts = formed(result.module, runtime)
        assert (counts["quant.qcast"], counts["quant.dcast"]) == (1, 1)


def test_a_transformer_keeps_its_norms_and_its_mask_in_floats(tmp_path):
    g = Graph(seed=2)
    gains = g.constant("gains", g.random.normal(1, 0.1, 16))
    x = g.node("LayerNormalization", "norm", "x", gains)
    query, key, value = (g.dense(x, name, 16, 16) for name in ("query", "key", "value"))
    scores = g.node("MatMul", "scores", query, g.node("Transpose", "turned", key))
    mask = g.constant("mask", np.triu(np.full((6, 6), -np.inf), 1))
    masked = g.node("Add", "masked", g.node("Mul", "scaled", scores, g.number(0.25)), mask)
    mixed = g.node("MatMul", "mixed", g.node("Softmax", "shares", masked), value)
    x = g.node("Add", "residual", "x", mixed)
    square = g.node("ReduceMean", "power", g.node("Mul", "square", x, x))
    g.dense(g.node("Div", "rms", x, g.node("Sqrt", "root", square)), "out", 16, 4)
    model = g.saved(tmp_path / "m.onnx", [6, 16])

    samples = g.random.normal(0, 1, (8, 6, 16)).astype(np.float32)
    result = calibrate(tmp_path / "m.onnx", [[x] for x in samples])
    casts = [op for op in result.module.walk() if op.name == "quant.qcast"]
    names = {op.location.desc.data for op in casts if hasattr(op.location, "desc")}
    assert names == {"norm", "query", "key", "value", "shares", "rms", "out"}
    assert formed(result.module)["qnn.matmul"] == 6
    assert decibels(PEER["run"](model, samples), outputs(result.module, samples)) > 30


def test_shared_weights_and_a_last_pool(tmp_path):
    g = Graph(seed=4)
    weights, bias = g.parameters("shared", 3, 3, 1, 1)
    x = g.node("Conv", "with_bias", g.relu6(g.node("Conv", "without", "x", weights)), weights, bias)
    g.node("MaxPool", "pool", x, kernel_shape=[2, 2])
    g.saved(path := tmp_path / "m.onnx", [1, 3, 8, 8])
    calls = [[x] for x in SAMPLES[:2, :, :, ::4, ::4]]
    result = calibrate(path, calls)
    with warnings.catch_warnings(action="error"):
        FormQnnOpsPass(explain=True).apply(quantdialect.make_context(), result.module.clone())
        rows = quantdialect.report(result.module, calls, reference=path)
    assert sorted(row.layer for row in rows if row.is_weights) == ["with_bias", "without"]
    assert min(row.output_snr_db for row in rows) > result.snr_db


def test_half_precision(tmp_path):
    g = Graph(seed=3)
    g.conv(g.relu6(g.conv("x", "first", 8, 3, 3, 3)), "second", 4, 8, 1, 1)
    model = g.saved(tmp_path / "f32.onnx", [1, 3, 8, 8])
    halves = [onnx.numpy_helper.to_array(t).astype(np.float16) for t in g.constants]
    g.constants = list(map(onnx.numpy_helper.from_array, halves, (t.name for t in g.constants)))
    g.saved(tmp_path / "f16.onnx", [1, 3, 8, 8], onnx.TensorProto.FLOAT16)
    samples = SAMPLES[:8, :, :, ::4, ::4].astype(np.float16)
    module = calibrate(tmp_path / "f16.onnx", [[x] for x in samples]).module
    assert formed(module)["qnn.conv"] == 2
    assert decibels(PEER["run"](model, samples.astype(np.float32)), outputs(module, samples)) > 32


def test_a_tflite_model_and_its_float_twin(tmp_path):
    tflite = pytest.importorskip("tflite_models")
    random = np.random.default_rng(0)
    filter, bias = random.normal(0, 0.3, (1, 3, 3, 4)), random.normal(0, 0.3, 4)
    codes = random.integers(-128, 128, (4, 1, 6, 6, 4), np.int8)
    scales, reals = np.abs(filter).max((0, 1, 2)) / 7, (codes - np.float32(3)) / 32

    def saved(name, x, filter, bias, *grid):
        model, type = tflite.Model(), x[0].dtype.type
        y = tflite.Tensor((1, 4, 4, 4), type, *grid, name="y")
        options = {"padding": 1, "strideW": 1, "strideH": 1, "depthMultiplier": 1}
        inputs = [model.input(*x), filter, bias]
        model.op("DEPTHWISE_CONV_2D", inputs, y, fusedActivationFunction=1, **options)
        shape = tflite.constant([1, 64])
        model.op("RESHAPE", [y, shape], tflite.Tensor((1, 64), type, *grid), newShape=[1, 64])
        (tmp_path / name).write_bytes(data := tflite.pack(model.tables()))
        return data

    floats = [tflite.constant(values, np.float32) for values in (filter, bias)]
    exact = saved("float.tflite", [reals[0]], *floats)
    integers = (
        tflite.constant(np.rint(filter / scales), np.int8, scales, axis=3),
        tflite.constant(np.rint(bias * 32 / scales), np.int32, scales / 32),
    )
    quantized = saved("int8.tflite", [codes[0], 1 / 32, 3], *integers, 1 / 64, -128)
    expected = np.stack([tflite.run_on("litert", exact, [x])[0] for x in reals])
    actual = np.stack([tflite.run_on("litert", quantized, [x])[0] for x in codes])

    calls, reference = [[x] for x in codes], tmp_path / "float.tflite"
    rows = quantdialect.report(tmp_path / "int8.tflite", calls, reference=reference)
    activation, weights = sorted(rows, key=lambda row: row.is_weights)
    assert activation.layer == weights.layer == "y"
    rounded = np.minimum(np.rint(expected * 64), 255) / 64
    assert activation.output_snr_db == pytest.approx(decibels(expected, rounded), abs=0.01)
    assert weights.snr_db == pytest.approx(
        decibels(filter, np.rint(filter / scales) * scales), abs=0.01
    )
    assert weights.total_snr_db == pytest.approx(decibels(expected, (actual + 128.0) / 64), abs=0.1)

    module = calibrate(reference, [[x] for x in reals], runtime="tflite-micro").module
    assert formed(module, "tflite-micro")["qnn.conv"] == 1
    assert decibels(expected, outputs(module, reals, runtime="tflite-micro")) > 35
