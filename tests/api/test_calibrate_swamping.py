"""Calibration where large values could swamp small ones, against NumPy."""

import numpy as np
import pytest

import quantdialect
from quantdialect import QuantError, QuantWarning, calibrate

from float_models import decibels, formed, outputs

onnx = pytest.importorskip("onnx")
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(0, 1, (16, 4, 16)).astype(np.float32)
W = RANDOM.normal(0, 0.25, (16, 8)).astype(np.float32)
H = X @ W


@pytest.fixture
def model(tmp_path):
    """An ONNX file in which `body` follows h = x @ w."""

    def saved(body="y = Identity(h)", results="float[a, b] y", **constants):
        header = '<ir_version: 10, opset_import: ["": 21]> g(float[4, 16] x)'
        graph = onnx.parser.parse_model(f"{header} => ({results}) {{ h = MatMul(x, w) {body} }}")
        for name, value in ({"w": W} | constants).items():
            value = np.asarray(value, np.int64 if isinstance(value, tuple) else np.float32)
            graph.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
        onnx.save(graph, tmp_path / "m.onnx")
        return tmp_path / "m.onnx"

    return saved


def calls(samples):
    return [[x] for x in samples]


def marked(count, value=-9999):
    samples = X.copy()
    samples[:count, 0, 3] = value
    return samples


@pytest.mark.parametrize("runtime", [None, "tflite-micro", "onnxruntime"])
def test_scores_keep_their_own_grid_beside_boxes(model, runtime):
    body = "boxes = MatMul(x, pixels) scores = Sigmoid(h) y = Concat<axis=1>(boxes, scores)"
    result = calibrate(model(body, pixels=W * 200), calls(X[:4]), runtime=runtime)
    scores = outputs(result.module, X[:4])[..., 8:]
    assert decibels(1 / (1 + np.exp(-H[:4])), scores) > 35
    assert (result.left_in_floats, result.widened) == (("y",), ())
    assert formed(result.module)["qnn.matmul"] == 2


@pytest.mark.parametrize(
    ("runtime", "widened", "floats"),
    [(None, {"h"}, ()), ("litert", {"x", "h"}, ()), ("onnxruntime", set(), ("h",))],
)
def test_a_small_channel_gets_what_the_runtime_has(model, runtime, widened, floats):
    result = calibrate(model(w=W * [*[300] * 7, 1]), calls(X[:4]), runtime=runtime)
    assert decibels(H[:4, :, 7], outputs(result.module, X[:4])[..., 7]) > 25
    assert ({tensor.layer for tensor in result.widened}, result.left_in_floats) == (widened, floats)


def test_each_result_is_judged_and_a_low_minimum_accepts_noise(model):
    split = "y, z = Split<axis=1, num_outputs=2>(h)", "float[a, b] y, float[a, b] z"
    path = model(*split, w=W * np.repeat([500, 1], 4))

    def small_result(result):
        program = quantdialect.Program(result.module, fuse=True)
        return decibels(H[:4, :, 4:], np.stack([program(x)[1] for x in X[:4]]))

    assert small_result(calibrate(path, calls(X[:4]))) > 25
    noise = calibrate(path, calls(X[:4]), min_snr=-5)
    assert (noise.widened, noise.worst_part) == ((), "result 'z'")
    assert noise.snr_db == pytest.approx(small_result(noise), abs=1e-3)
    assert quantdialect.report(noise.module, calls(X[:4]), reference=path)[0].total_snr_db < 3


def test_padding_that_a_max_pool_drops_takes_no_range(model):
    body = "r = Reshape(h, shape) p = Pad(r, pads, value) y = MaxPool<kernel_shape=[2]>(p)"
    constants = {"shape": (1, 4, 8), "pads": (0, 0, 1, 0, 0, 0), "value": -1e4}
    path = model(body, "float[a, b, c] y", **constants)
    result = calibrate(path, calls(X[:4]), runtime="tflite-micro")
    expected = np.maximum(H, np.concatenate([H[..., :1], H[..., :-1]], -1))[:4, None]
    assert decibels(expected, outputs(result.module, X[:4])) > 35
    assert (result.left_in_floats, result.widened) == ((), ())

    # A window of padding alone does show its value.
    path = model(body, "float[a, b, c] y", **constants | {"pads": (0, 0, 2, 0, 0, 0)})
    actual = outputs(calibrate(path, calls(X[:4])).module, X[:4])
    assert actual[..., 0] == pytest.approx(-1e4, abs=0.1)
    assert decibels(expected, actual[..., 1:]) > 25


@pytest.mark.parametrize(
    ("body", "constant", "exact", "seen"),
    [
        ("m = Add(h, c) y = ReduceMax(m, axes)", [0] * 7 + [-1e9], H[..., :7].max(-1), np.squeeze),
        ("y = Add(h, c)", 1000, H, lambda y: y - 1000),
    ],
)
def test_a_mask_and_an_offset(model, body, constant, exact, seen):
    result = calibrate(model(body, c=constant, axes=(1,)), calls(X[:4]))
    assert decibels(exact[:4], seen(outputs(result.module, X[:4]))) > 25


@pytest.mark.parametrize(("count", "value"), [(1, -9999), (2, 1e30), (7, -9999)])
def test_samples_with_stray_values_set_no_range(model, count, value):
    with pytest.warns(QuantWarning, match="sample 0 .*will not set the ranges"):
        result = calibrate(model(), calls(marked(count, value)))
    clean = decibels(H[count:], outputs(result.module, X[count:]))
    assert result.snr_db == pytest.approx(clean, abs=1e-3)
    assert clean > 35
    assert (result.left_in_floats, result.widened) == ((), ())


def test_a_mark_in_most_samples_is_kept_and_named(model):
    samples = marked(3)[:4]
    with pytest.warns(QuantWarning, match="-9999 in 3 of 16 rows.* too common to leave out"):
        actual = outputs(calibrate(model(), calls(samples)).module, samples)
    assert min(map(decibels, samples @ W, actual)) > 20


def test_a_loud_sample_is_kept_too(model):
    samples = np.concatenate([X[:1] * 1e3, X[1:]])
    actual = outputs(calibrate(model(), calls(samples)).module, samples)
    assert min(map(decibels, samples @ W, actual)) > 20


def test_a_mark_that_the_model_looks_for_still_reaches_it(model):
    body = "is_missing = Equal(x, mark) known = Where(is_missing, zero, x) y = MatMul(known, w)"
    samples = marked(1)[:4]
    module = calibrate(model(body, mark=-9999, zero=0), calls(samples)).module
    assert decibels(marked(1, 0)[:1] @ W, outputs(module, samples[:1])) > 25


@pytest.mark.parametrize("level", [0, 1e-5])
def test_silent_samples_are_no_failure(model, level):
    samples = np.concatenate([X[:12] * np.float32(level), X[12:]])
    result = calibrate(model("y = Add(h, bias)", bias=W[0] / 100), calls(samples))
    loud = decibels(H[12:] + W[0] / 100, outputs(result.module, X[12:]))
    assert result.snr_db == pytest.approx(loud, abs=1e-3)
    assert loud > 35
    assert (result.left_in_floats, result.widened) == ((), ())


def test_noise_that_only_wider_weights_would_mend_is_refused(model):
    weights, samples = W.copy(), X[:4].copy()
    weights[0], samples[..., 0] = 100, 0
    path, options = model(w=weights), {"weight_bits": 4, "block_size": 0}
    with pytest.raises(QuantError, match=r"mostly noise, at .* the weights of h; --min-snr"):
        calibrate(path, calls(samples), **options)
    assert calibrate(path, calls(samples), min_snr=-3, **options).snr_db < 10


def test_samples_as_dicts_and_as_float64(model):
    path, plain = model(), calls(X[:2])
    named = [{"x": x.astype(np.float64)} for x in X[:2]]
    module = calibrate(path, named).module
    assert str(module) == str(calibrate(path, plain).module)
    for function, last in ((quantdialect.report, ()), (quantdialect.compare_runtimes, ("litert",))):
        assert function(module, named, *last) == function(module, plain, *last)
    with pytest.raises(QuantError, match="sample 1: there is no input 'y'; the inputs are 'x'"):
        calibrate(path, [named[0], {"y": X[0]}])
    with pytest.raises(QuantError, match=r"sample 0: input 0 has 1e\+300, which f32 cannot hold"):
        calibrate(path, [[np.full((4, 16), 1e300)]])


def test_the_runtime_is_stored(model):
    path = model("y = Tanh(h)")
    module = calibrate(path, calls(X[:2]), runtime="tflite-micro").module
    text = quantdialect.parse(quantdialect.print_module(module))
    expected = outputs(module, X, runtime="tflite-micro")
    assert (outputs(text, X, fuse=False) == expected).all()
    assert 'numerics.runtime = "tflite-micro"' in str(text)
    assert quantdialect.report(text, calls(X[:2]), reference=path)[0].total_snr_db > 30


def test_a_layer_without_a_kernel_stays_in_floats_unless_approximated(model):
    path = model("t = Tanh(h) s = Add(t, h) y = Mul(s, gains)", gains=W[0])
    exact = calibrate(path, calls(X[:4]), runtime="tflite-micro")
    assert len(exact.left_in_floats) == 1
    assert decibels((np.tanh(H) + H)[:4] * W[0], outputs(exact.module, X[:4])) > 30
    with pytest.warns(QuantWarning, match="only approximates tflite-micro"):
        near = calibrate(path, calls(X[:4]), runtime="tflite-micro", approximate=True)
    assert near.left_in_floats == ()


def test_silent_rows_of_a_batch_need_no_wider_types(model):
    batch = X[0] * np.float32([[1e-5], [1e-5], [20], [20]])
    result = calibrate(model(), [[batch]])
    assert decibels(batch @ W, outputs(result.module, [batch])) > 35
    assert (result.left_in_floats, result.widened) == ((), ())


@pytest.mark.parametrize("count", [1, 2])
def test_a_mark_in_a_few_rows_of_a_batch_sets_no_range(model, count):
    samples = marked(count)[:count]
    with pytest.warns(QuantWarning, match=f"-9999 in {count} of {4 * count} rows.* not set"):
        result = calibrate(model(), calls(samples))
    assert decibels(H[:count, 1:], outputs(result.module, samples)[:, 1:]) > 35
    assert (result.left_in_floats, result.widened) == ((), ())


@pytest.mark.parametrize("count", [1, 4])
def test_a_mask_still_reaches_a_softmax(model, count):
    samples = marked(1, -1e4)[:count]
    path = model("p = Softmax(x) y = MatMul(p, picks)", picks=np.eye(16))
    powers = np.exp(samples.astype(float))
    actual = outputs(calibrate(path, calls(samples)).module, samples)
    assert decibels(powers / powers.sum(-1, keepdims=True), actual) > 25
    assert actual[0, 0, 3] == 0


def test_classes_beside_boxes_are_judged_by_their_scores(model):
    body = "y, s = Split<axis=1, num_outputs=2>(h) z = ArgMax<axis=1, keepdims=0>(s)"
    path = model(body, "float[a, b] y, int64[a] z", w=W * np.repeat([500, 1], 4))
    program = quantdialect.Program(calibrate(path, calls(X[:4])).module, fuse=True)
    assert program.result_names == ("y", "z")
    assert np.mean([program(x)[1] for x in X[:4]] == H[:4, :, 4:].argmax(-1)) > 0.9
    assert calibrate(path, calls(X[:4]), min_snr=-5).worst_part == "the floats behind result 'z'"


def test_a_near_tie_between_classes_is_no_failure(model):
    weights = np.stack([W[:, 0], W[:, 0] + W[:, 1] / 1000], 1)
    path = model("z = ArgMax<axis=1>(h)", "int64[a, b] z", w=weights)
    result = calibrate(path, calls(X[:4]), runtime="tflite-micro")
    assert result.snr_db > 35
    assert (result.left_in_floats, result.widened) == ((), ())
    assert len(quantdialect.Program(result.module).run([X[0]])) == 1


@pytest.mark.parametrize(("count", "flagged"), [(1, 1), (16, 5)], ids=["a batch", "samples"])
def test_a_flag_beside_tiny_features_is_no_mark(model, count, flagged):
    samples = X[:count] / np.float32(4000)
    samples[..., 3] = 0
    samples[:flagged, 0, 3] = 1
    actual = outputs(calibrate(model(), calls(samples)).module, samples)
    assert decibels(samples[:flagged, 0] @ W, actual[:flagged, 0]) > 25


def test_a_mark_of_both_signs_sets_no_range(model):
    samples = marked(2)[:2]
    samples[1, 0, 3] = 9999
    with pytest.warns(QuantWarning, match="9999 in 2 of 8 rows.* not set"):
        result = calibrate(model(), calls(samples))
    assert decibels(H[:2, 1:], outputs(result.module, samples)[:, 1:]) > 35
    assert (result.left_in_floats, result.widened) == ((), ())
