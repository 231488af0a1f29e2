"""Layers kept in floats, weights alone, dynamic activations, tables, and the size of the result."""

import numpy as np
import pytest

from quantdialect import Program, QuantError, calibrate

from float_models import decibels, formed, outputs
from support import assert_same, calibrate_command, onnx_model, run_in_onnx_runtime

onnx = pytest.importorskip("onnx")
WORDS, WIDTH = 200, 64
_RANDOM = np.random.default_rng(0)
TABLE = _RANDOM.normal(0, 1, (WORDS, WIDTH)).astype(np.float32)
W, V = _RANDOM.normal(0, WIDTH**-0.5, (2, WIDTH, WIDTH)).astype(np.float32)
SEEN, UNSEEN = _RANDOM.integers(0, WORDS, (2, 3, 24))
CALLS = [[ids] for ids in SEEN]
NODES = [
    ("Gather", "table ids", "words", {}),
    ("MatMul", "words w", "body.1", {}),
    ("Relu", "body.1", "relu", {}),
    ("MatMul", "relu v", "body.10", {}),
    ("MatMul", "body.10 classes", "lm/head", {}),
]


class LanguageModel:
    """Its head is tied to its table."""

    def __init__(self, folder, table=TABLE, nodes=NODES, length=24):
        constants = {"table": table, "w": W, "v": V, "classes": table.T}
        read = {name for _, inputs, _, _ in nodes for name in inputs.split()}
        constants = {name: values for name, values in constants.items() if name in read}
        self.model = onnx_model(nodes, {"ids": (np.int64, [length])}, [nodes[-1][2]], constants)
        onnx.save(self.model, path := folder / "float.onnx")
        self.path = path

    def exact(self, samples=UNSEEN):
        return np.stack([run_in_onnx_runtime(self.model, {"ids": ids})[0] for ids in samples])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return LanguageModel(tmp_path_factory.mktemp("choices"))


def weights_of(result):
    return {tensor.layer: tensor.bits for tensor in result.tensors if tensor.is_weights}


CHOICES = {
    "static": (CALLS, {}, 3, 29),
    "kept": (CALLS, {"keep_float": "head"}, 2, 31),
    "weights": (None, {"weights_only": True}, 0, 37),
    "dynamic": (None, {"dynamic": True}, 3, 32),
}


@pytest.mark.slow
@pytest.mark.parametrize("choice", CHOICES)
def test_a_choice_is_accurate_and_runs_in_onnx_runtime(choice, model, tmp_path):
    from exported_onnx import FLOAT_LAYERS, ExportedOnnx

    samples, options, products, least = CHOICES[choice]
    result = calibrate(model.path, samples, **options)
    assert formed(result.module)["qnn.matmul"] == products
    assert weights_of(result)["words"] == 8
    assert decibels(model.exact(), outputs(result.module, UNSEEN)) > least
    exported = ExportedOnnx(result.module, tmp_path)
    assert decibels(model.exact(), np.stack([exported.run([ids])[0] for ids in UNSEEN])) > least
    assert sum(exported.kernels[name] for name in FLOAT_LAYERS) == (choice == "kept")
    assert exported.path.stat().st_size < model.path.stat().st_size * (
        0.4 + 0.4 * (choice == "kept")
    )


@pytest.mark.slow
@pytest.mark.parametrize("choice", ["static", "kept", "weights"])
def test_a_choice_runs_in_litert(choice, model, tmp_path):
    from exported_tflite import ExportedTflite

    samples, options, products, least = CHOICES[choice]
    module = calibrate(model.path, samples, runtime="litert", **options).module
    assert formed(module)["qnn.matmul"] == products
    exported = ExportedTflite(module, tmp_path, "litert")
    exported.check([UNSEEN[0]], tolerance=1e-4)
    # The table has one scale there.
    assert decibels(model.exact()[0], exported.run([UNSEEN[0]])[0]) > least - 4


def test_dynamic_scales_follow_the_input(tmp_path):
    x = TABLE[:8]
    onnx.save(
        onnx_model([("MatMul", "x w", "y", {})], {"x": x}, ["y"], {"w": W}), tmp_path / "m.onnx"
    )
    program = Program(calibrate(tmp_path / "m.onnx", dynamic=True).module, fuse=True)
    for gain in (1e-4, 1e4):
        assert 36 < decibels(x * gain @ W, program(x * gain)) < 43


def test_dynamic_sizes_stay(tmp_path):
    model, ids = LanguageModel(tmp_path, length="n"), UNSEEN[:1, :5]
    for options in ({"dynamic": True}, {"weights_only": True}):
        module = calibrate(model.path, **options).module
        assert decibels(model.exact(ids), outputs(module, ids)) > 31


def test_samples_measure_weights_alone(model):
    result = calibrate(model.path, CALLS, weights_only=True)
    assert all(tensor.is_weights for tensor in result.tensors)
    ratio = decibels(model.exact(SEEN), outputs(result.module, SEEN))
    assert result.snr_db == pytest.approx(ratio, abs=0.01)


@pytest.mark.parametrize(
    ("patterns", "kept"),
    [
        ("body.1", ["body.1"]),
        ("body*", ["body.1", "body.10"]),
        ("body", ["body.1", "body.10"]),
        (["lm", "words"], ["lm/head", "words"]),
    ],
)
def test_what_a_pattern_names(patterns, kept, model):
    result = calibrate(model.path, weights_only=True, keep_float=patterns)
    assert list(result.left_in_floats) == kept
    assert {*weights_of(result)} == {"words", "body.1", "body.10", "lm/head"} - {*kept}


def test_nothing_is_rounded_for_a_kept_layer(tmp_path):
    words = LanguageModel(tmp_path, nodes=NODES[:1])
    rows = outputs(calibrate(words.path, weights_only=True).module, UNSEEN)
    result = calibrate(LanguageModel(tmp_path, nodes=NODES[:2]).path, CALLS, keep_float="body.1")
    np.testing.assert_allclose(outputs(result.module, UNSEEN), rows @ W, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep_float": "hea"}, "no layer matches 'hea' .* the nearest names are 'lm/head'"),
        ({"keep_float": ["head", "zzz"]}, "no layer matches 'zzz' .* the last layers are 'body.1'"),
        ({"keep_float": "^body.*$"}, "not a regular expression's"),
        ({"keep_float": ""}, "no layer matches ''"),
        ({"keep_float": "[("}, "no layer matches"),
        ({"keep_float": "*"}, "nothing that can be quantized"),
        ({"dynamic": True}, "exclude each other"),
        ({"activation_bits": 16}, "must be static"),
        ({"weights_only": False}, "needs samples; --weights-only"),
        ({"weights_only": False, "dynamic": True, "weight_bits": 4}, "need 8-bit weights"),
        ({"weights_only": False, "dynamic": True, "runtime": "litert"}, "not that of litert"),
    ],
)
def test_what_is_refused(options, message, model):
    with pytest.raises(QuantError, match=message):
        calibrate(model.path, **{"weights_only": True} | options)


def test_the_flags(model, tmp_path):
    flags = "--dynamic", "--keep-float", "head", "--keep-float", "body.1"
    outcome = calibrate_command(str(model.path), *flags, "-o", str(tmp_path / "q.mlir"))
    assert outcome.out.splitlines() == [
        "left in floats: lm/head",
        "left in floats: body.1",
        "activations: 1 of 8 bits",
        "weights: 2 of 8 bits",
    ]


LOUD_ROW = np.where(np.arange(WORDS)[:, None] == 7, 1000, 1)
LOUD_COLUMN = np.where(np.arange(WIDTH) == 7, 1000, 1)


@pytest.mark.parametrize(
    ("table", "runtime", "bits"),
    [
        (TABLE * LOUD_ROW, None, 8),
        (TABLE * LOUD_ROW, "litert", None),
        (TABLE * LOUD_COLUMN, None, 16),
        (TABLE * LOUD_COLUMN, "litert", None),
        (np.rint(TABLE * 1000), None, None),
    ],
)
def test_a_table_keeps_its_quiet_parts(table, runtime, bits, tmp_path):
    model = LanguageModel(tmp_path, np.float32(table), NODES[:2])
    result = calibrate(model.path, weights_only=True, runtime=runtime)
    assert weights_of(result).get("words") == bits
    ids = np.arange(8, 32)[None]
    assert decibels(model.exact(ids), outputs(result.module, ids)) > 35


@pytest.mark.parametrize("mask", [-1e4, np.finfo(np.float32).min])
def test_a_table_of_masked_biases_stays_in_floats(mask, tmp_path):
    table = np.float32(TABLE + np.triu(np.full(TABLE.shape, mask), 1))[:WIDTH]
    nodes = [
        NODES[0],
        ("Softmax", "words", "shares", {}),
        ("MatMul", "shares w", "y", {}),
    ]
    model, ids = LanguageModel(tmp_path, table, nodes), np.arange(8, 32)[None]
    result = calibrate(model.path, weights_only=True)
    assert decibels(model.exact(ids), outputs(result.module, ids)) > 40


@pytest.mark.parametrize("runtime", [None, "litert"])
def test_a_head_keeps_8_bits_among_4(runtime, model):
    result = calibrate(model.path, weight_bits=4, runtime=runtime)
    assert weights_of(result) == {"words": 8, "body.1": 4, "body.10": 4, "lm/head": 8}


@pytest.mark.parametrize(("bits", "nodes"), [(8, NODES), (4, NODES), (4, NODES[:2])])
def test_the_file_holds_each_code_once(bits, nodes, tmp_path):
    """A byte for each weight would be half of the float file, in hexadecimal digits."""
    model = LanguageModel(tmp_path, nodes=nodes)
    result = calibrate(model.path, weights_only=True, weight_bits=bits)
    result.save(path := tmp_path / "q.mlir")
    assert path.stat().st_size < 0.5 * model.path.stat().st_size
    assert_same(outputs(path, UNSEEN), outputs(result.module, UNSEEN))
    assert decibels(model.exact(), outputs(path, UNSEEN)) > 4 * bits - 2


@pytest.mark.parametrize("groups", [2, 8])
def test_a_grouped_convolution_without_a_bias_has_a_kernel(groups, tmp_path):
    x, filter = TABLE[:8, :36].reshape(1, 8, 6, 6), W[:8, : 72 // groups].reshape(8, -1, 3, 3)
    nodes = [
        ("Conv", "x w", "conv", {"group": groups, "pads": [1] * 4}),
        ("Add", "conv x", "y", {}),
    ]
    model = onnx_model(nodes, {"x": x}, ["y"], {"w": filter})
    onnx.save(model, path := tmp_path / "m.onnx")
    result = calibrate(path, [[x]], runtime="tflite-micro")
    assert (result.left_in_floats, formed(result.module)["qnn.conv"]) == ((), 1)
    assert decibels(run_in_onnx_runtime(model, {"x": x})[0], outputs(result.module, [x])[0]) > 33
