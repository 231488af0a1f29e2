"""Small models with the loud channels of trained ones, against ONNX Runtime's float results."""

import warnings

import numpy as np
import pytest

import quantdialect
from quantdialect import QuantError, calibrate
from quantdialect.passes import IntegerIoPass, RecordQuantStatsPass
from quantdialect.passes.calibration import loud_channels

from float_models import cast_types, decibels, formed, outputs
from support import onnx_model, opt, run_in_onnx_runtime

onnx = pytest.importorskip("onnx")
WIDTH = 32
LOUD = np.where(np.arange(WIDTH) % 13 == 3, 40, 1)
SEEN, UNSEEN = np.random.default_rng(0).normal(size=(2, 6, 16, WIDTH)).astype(np.float32)
IMAGES = SEEN.reshape(6, 1, WIDTH, 4, 4), UNSEEN.reshape(6, 1, WIDTH, 4, 4)


class Case:
    """A model of `lines`, each "result Op inputs", with seeded weights times `factors`."""

    def __init__(self, folder, lines, factors, samples=(SEEN, UNSEEN), **attributes):
        random, (self.seen, self.unseen) = np.random.default_rng(1), samples
        parts = [line.split(maxsplit=2) for line in lines]
        nodes = [(op, ins, out, attributes.get(out, {})) for out, op, ins in parts]
        constants = {name: np.float32(value(random)) for name, value in factors.items()}
        self.model = onnx_model(nodes, {"x": self.seen[0]}, ["y"], constants)
        onnx.save(self.model, path := folder / "float.onnx")
        self.path, self.calls = path, [[x] for x in self.seen]
        self.exact = np.stack([run_in_onnx_runtime(self.model, {"x": x})[0] for x in self.unseen])

    def calibrated(self, **options):
        result = calibrate(self.path, self.calls, min_snr=-20, **options)
        assert not result.widened
        return result.module

    def ratio(self, module, **options):
        return decibels(self.exact, outputs(module, self.unseen, **options))


def matrix(rows=1, columns=1, shape=(WIDTH, WIDTH), fan_in=WIDTH):
    """Weights whose first two axes are scaled by `rows` and `columns`."""
    scale = np.outer(rows, columns)[(..., *[None] * (len(shape) - 2))]
    return lambda random: random.normal(0, fan_in**-0.5, shape) * scale


def vector(scale=1, mean=0):
    return lambda random: random.normal(mean, 0.1, WIDTH) * scale


NORM = "n LayerNormalization x gain"
FEED_FORWARD = ["h MatMul x w", "o MatMul a v", "r Add x o", "y LayerNormalization r gain"]
LAYERS = {"w": matrix(1, LOUD), "v": matrix(1 / LOUD), "gain": vector(1, 1)}
FILTER = WIDTH, WIDTH, 1, 1
KINDS = {
    "a norm's gain": (
        [NORM, "q MatMul n w", "k MatMul n v", "y Add q k"],
        {"gain": vector(LOUD, 1), "w": matrix(1 / LOUD), "v": matrix(1 / LOUD)},
    ),
    "a ReLU": (
        ["h Gemm x w b", "a Relu h", "y MatMul a v"],
        {"w": matrix(1, LOUD), "b": vector(LOUD), "v": matrix(1 / LOUD)},
    ),
    "a GELU": ([FEED_FORWARD[0], "a Gelu h", *FEED_FORWARD[1:]], LAYERS),
    "a gate": (
        [FEED_FORWARD[0], "g MatMul x u", "s Sigmoid g", "a Mul h s", *FEED_FORWARD[1:]],
        LAYERS | {"u": matrix()},
    ),
    "a depthwise filter": (
        ["h Conv x w b", "a Relu h", "y Conv a v"],
        {
            "w": matrix(LOUD, 1, FILTER),
            "b": vector(LOUD),
            "v": matrix(1 / LOUD, 1, (WIDTH, 1, 3, 3), 9),
        },
        IMAGES,
    ),
}


def case_of(kind, folder):
    depthwise = {"y": {"group": WIDTH, "pads": [1] * 4}} if "depthwise" in kind else {}
    return Case(folder, *KINDS[kind], **depthwise)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_loud_channels_cost_little(kind, tmp_path, monkeypatch):
    case = case_of(kind, tmp_path)
    module = case.calibrated()
    counts = formed(module)
    products = sum(node.op_type in ("MatMul", "Gemm", "Conv") for node in case.model.graph.node)
    assert counts["qnn.matmul"] + counts["qnn.conv"] == products
    assert case.ratio(module) > 31
    monkeypatch.setattr(loud_channels.Channels, "divisors", lambda *_: None)
    assert case.ratio(case.calibrated()) < 23


@pytest.mark.slow
def test_the_report_finds_the_rescaled_tensors_in_the_reference(tmp_path):
    case = case_of("a ReLU", tmp_path)
    with warnings.catch_warnings(action="error"):
        rows = quantdialect.report(case.calibrated(), case.calls, reference=case.path)
    assert sum(row.is_weights for row in rows) == 2
    noise = sum(10 ** (-row.output_snr_db / 10) for row in rows)
    assert -10 * np.log10(noise) == pytest.approx(rows[0].total_snr_db, abs=1)


@pytest.mark.parametrize(
    "between",
    [
        "a Relu h",
        "a Clip h zero high",
        "r Relu h; a Add r high",
        "r Relu h; a Max r high",
        "a Tanh h",
    ],
)
def test_the_float_function_keeps_its_results(between, tmp_path):
    lines = ["g MatMul x w", "h Add g b", *between.split("; "), "y MatMul a v"]
    ends = {"zero": lambda _: 0, "high": lambda _: 20}
    ends = {name: value for name, value in ends.items() if name in between}
    case = Case(tmp_path, lines, KINDS["a ReLU"][1] | ends)
    np.save(samples := tmp_path / "x.npy", SEEN[:1])
    module = quantdialect.load(case.path)
    before = outputs(module, UNSEEN[:1], fuse=False)
    RecordQuantStatsPass((str(samples),)).apply(quantdialect.make_context(), module)
    assert np.array_equal(outputs(module, UNSEEN[:1], fuse=False), before)


def residual(folder, product="h MatMul x w", shape=(WIDTH, WIDTH), samples=(SEEN, UNSEEN)):
    lines = [product, "r Add h x", "y LayerNormalization r gain"]
    gain = {"gain": lambda _: np.ones(samples[0].shape[-1])}
    return Case(folder, lines, {"w": matrix(1, 1, shape)} | gain, samples)


@pytest.mark.slow
@pytest.mark.parametrize(("runtime", "count"), [(None, 1), ("onnxruntime", 1), ("litert", 3)])
def test_a_product_gives_floats_to_a_residual_if_the_runtime_can(runtime, count, tmp_path):
    case = residual(tmp_path)
    module = case.calibrated(runtime=runtime)
    grids = len(cast_types(module, "quant.qcast"))
    assert grids == 1 if count == 1 else grids >= count
    assert formed(module, runtime)["qnn.matmul"] == 1
    assert case.ratio(module) > (39 if count == 1 else 32)


def test_a_product_gets_codes_from_a_move_that_the_residual_shares(tmp_path):
    lines = [NORM, "t Transpose n", "h MatMul t w", "r Add t h", "y LayerNormalization r last"]
    factors = {"gain": vector(1, 1), "w": matrix(1, 1, (16, 16), 16), "last": lambda _: np.ones(16)}
    case = Case(tmp_path, lines, factors)
    assert formed(module := case.calibrated()) == {"quant.qcast": 1, "qnn.matmul": 1}
    assert case.ratio(module) > 39


@pytest.mark.slow
def test_integer_io_still_gives_codes_at_both_ends(tmp_path):
    case = residual(tmp_path)
    text = quantdialect.print_module(case.calibrated())
    with warnings.catch_warnings(action="error"):
        module = quantdialect.parse(opt(text, "--integer-io"))
    signature = module.body.block.first_op.function_type
    x, y = (types.data[0].element_type for types in (signature.inputs, signature.outputs))
    codes = np.clip(np.rint(UNSEEN / x.scale) + x.zero_point, -128, 127).astype(np.int8)
    assert decibels(case.exact, (outputs(module, codes) - float(y.zero_point)) * y.scale) > 32
    broken = quantdialect.parse(text.replace("zero_point", "z"))
    with pytest.raises(QuantError, match=r"bad 'calibration\.grid'"):
        IntegerIoPass().apply(quantdialect.make_context(), broken)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["a GELU", "a convolution"])
def test_onnx_runtime_keeps_the_sums_of_an_export_in_integers(kind, tmp_path):
    from exported_onnx import ExportedOnnx

    is_conv = kind not in KINDS
    case = residual(tmp_path, "h Conv x w", FILTER, IMAGES) if is_conv else case_of(kind, tmp_path)
    exported = ExportedOnnx(case.calibrated(), tmp_path)
    assert not exported.kernels.keys() & {"MatMul", "Gemm", "Conv", "FusedMatMul", "FusedConv"}
    assert decibels(case.exact, np.stack([exported.run([x])[0] for x in case.unseen])) > 31


@pytest.mark.slow
def test_a_depthwise_filter_gives_floats_to_a_norm_in_onnx_runtime(tmp_path):
    from exported_onnx import ExportedOnnx

    factors = {"w": matrix(1, 1, (WIDTH, 1, 3, 3), 9), "gain": lambda _: np.ones(4)}
    lines = ["h Conv x w", "y LayerNormalization h gain"]
    case = Case(tmp_path, lines, factors, IMAGES, h={"group": WIDTH, "pads": [1] * 4})
    exported = ExportedOnnx(module := case.calibrated(runtime="onnxruntime"), tmp_path)
    assert exported.kernels["ConvInteger"] == 1
    live = np.stack([exported.run([x])[0] for x in case.unseen])
    np.testing.assert_allclose(live, outputs(module, case.unseen), atol=1e-4)
    assert decibels(case.exact, live) > 31


def test_iree_has_its_own_kernel_for_each_loop(tmp_path):
    pytest.importorskip("iree.compiler")
    from quantdialect.backends.iree.input import iree_module
    from quantdialect.backends.iree.target import find_target
    from quantdialect.execution.entry import Entry
    from quantdialect.execution.options import Options

    case = case_of("a GELU", tmp_path)
    entry = Entry(module := case.calibrated(), Options(fuse=True))
    entry.lower()
    target = find_target("cpu", "x86_64-unknown-linux-gnu", "haswell")
    text = quantdialect.print_module(iree_module([*entry.functions.values()], target, ""))
    assert "linalg." not in text
    assert "_products" in text
    assert case.ratio(module, engine="iree") > 31


def test_in_c(tmp_path):
    from c_support import Build

    cases, build = [], Build(tmp_path)
    for kind in ("a GELU", "a depthwise filter"):
        cases.append(case := case_of(kind, tmp_path))
        build.add(case.calibrated(), [[x] for x in case.unseen])
    for case, results in zip(cases, build.run(), strict=True):
        assert decibels(case.exact, np.stack([y for (y,) in results])) > 31


@pytest.mark.slow
def test_the_padding_of_a_sentence_is_not_judged(tmp_path):
    mask = (np.arange(16) < 10).astype(np.int64)
    # The padding's rows are tiny and then blown up, so they are mostly noise.
    x = SEEN * np.float32(np.where(mask, 1, 0.01))[:, None]
    nodes = [("MatMul", "x w", "h", {}), ("LayerNormalization", "h gain", "y", {})]
    constants = {"w": np.eye(WIDTH, dtype=np.float32), "gain": np.ones(WIDTH, np.float32)}
    model = onnx_model(nodes, {"x": x[0], "attention_mask": mask}, ["y"], constants)
    onnx.save(model, path := tmp_path / "m.onnx")
    result = calibrate(path, samples := [{"x": each, "attention_mask": mask} for each in x])
    program = quantdialect.Program(result.module, fuse=True)
    exact = np.stack([run_in_onnx_runtime(model, feeds)[0] for feeds in samples])
    actual = np.stack([program(**feeds) for feeds in samples])
    assert decibels(exact, actual) < 10
    assert result.snr_db == pytest.approx(decibels(exact[:, :10], actual[:, :10]), abs=0.01)
