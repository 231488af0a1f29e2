"""Calibration of hand-written `linalg`, against NumPy."""

import tracemalloc

import numpy as np
import pytest

import quantdialect
from quantdialect import QuantError, QuantWarning, calibrate, parse

from float_models import (
    B1,
    W1,
    W2,
    cast_types,
    decibels,
    formed,
    mlp,
    mlp_in_numpy,
    mlp_inputs,
    outputs,
)
from support import constant

SAMPLES, UNSEEN = mlp_inputs(16), mlp_inputs(16, seed=2)
CALLS = [[x] for x in SAMPLES]
INTEGER_MLP = {"quant.qcast": 1, "qnn.matmul": 2, "qnn.requantize": 2, "quant.dcast": 1}
IDENTITY = "func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> { return %x : tensor<?xf32> }"


def min_max_ratio(bits, samples=SAMPLES):
    """What the plain method gives on the unseen inputs."""

    def weights(values):
        scales = np.abs(values).max(axis=0) / (2 ** (bits - 1) - 1)
        return np.rint(values / scales) * scales

    def rounded(values, seen):
        low, high = min(seen.min(), 0), seen.max()
        scale = (high - low) / (2**bits - 1)
        return np.rint(np.clip(values, low, high) / scale) * scale

    hidden = np.maximum(rounded(UNSEEN, samples) @ weights(W1) + B1, 0)
    scores = rounded(hidden, np.maximum(samples @ W1 + B1, 0)) @ weights(W2)
    return decibels(mlp_in_numpy(UNSEEN), rounded(scores, mlp_in_numpy(samples)))


def test_the_default_types_fuse_and_the_ratio_is_that_of_the_output():
    module = parse(mlp())
    before = quantdialect.print_module(module)
    result = calibrate(module, iter(CALLS))
    assert quantdialect.print_module(module) == before
    assert formed(result.module) == INTEGER_MLP
    assert result.snr_db == pytest.approx(
        decibels(mlp_in_numpy(SAMPLES), outputs(result.module, SAMPLES)), abs=1e-3
    )

    x, hidden, _ = activations = cast_types(result.module, "quant.qcast")
    assert [str(type.storage) for type in activations] == ["i8"] * 3
    assert hidden.zero_point == -128
    stored = [t for t in cast_types(result.module, "quant.dcast") if t not in activations]
    weights = [type for type in stored if str(type.storage) == "i8<-127:127>"]
    biases = [type for type in stored if str(type.storage) == "i32"]
    assert len(stored) == 4
    # The hidden layer's loud channels are turned down by powers of two.
    divisors = 2 ** np.rint(np.log2(np.abs(W1).max(axis=0) / 127 / weights[0].scale_array))
    assert divisors.min() == 1
    even = W1 / divisors, W2 * divisors[:, None]
    for input, weight, bias, values in zip((x, hidden), weights, biases, even, strict=True):
        assert (weight.quantized_dimension, any(weight.zero_points)) == (1, False)
        assert weight.scales == pytest.approx(np.abs(values).max(axis=0) / 127, rel=0.041)
        assert bias.scales == pytest.approx(input.scale * weight.scale_array, rel=1e-12)
    assert {tensor.layer for tensor in result.tensors} == {
        "x",
        "linalg.matmul %hidden",
        "linalg.matmul %scores",
    }


@pytest.mark.slow
def test_it_beats_the_plain_method_on_average():
    # One set of samples may happen to have just the extremes of the unseen inputs.
    gains = []
    for samples in (mlp_inputs(8, seed) for seed in range(3, 9)):
        module = calibrate(parse(mlp()), [[x] for x in samples]).module
        ratio = decibels(mlp_in_numpy(UNSEEN), outputs(module, UNSEEN))
        gains.append(ratio - min_max_ratio(8, samples))
    assert np.mean(gains) > 1


def test_named_convolutions_and_pools_with_bodies_written_by_hand():
    pytest.importorskip("iree.compiler")
    random = np.random.default_rng(0)
    shapes = (3, 3, 2, 4), (4,), (2, 2, 4), (5, 16), (5,)
    first, bias, depthwise, dense, shift = (random.normal(0, 0.4, s).astype("f4") for s in shapes)
    module = parse(f"""
    !a = tensor<1x6x6x4xf32>
    !b = tensor<1x5x5x4xf32>
    !c = tensor<1x2x2x4xf32>
    #all = affine_map<(n, h, w, c) -> (n, h, w, c)>
    func.func @main(%x: tensor<1x8x8x2xf32>) -> tensor<5xf32> {{
      %first = arith.constant {constant(first)}
      %bias = arith.constant {constant(bias)}
      %depthwise = arith.constant {constant(depthwise)}
      %dense = arith.constant {constant(dense)}
      %shift = arith.constant {constant(shift)}
      %zero = arith.constant 0.0 : f32
      %a0 = arith.constant dense<0.0> : !a
      %a = linalg.conv_2d_nhwc_hwcf ins(%x, %first : tensor<1x8x8x2xf32>, tensor<3x3x2x4xf32>)
        outs(%a0 : !a) -> !a
      %relu = linalg.generic {{indexing_maps = [#all, affine_map<(n, h, w, c) -> (c)>, #all],
          iterator_types = ["parallel", "parallel", "parallel", "parallel"]}}
          ins(%a, %bias : !a, tensor<4xf32>) outs(%a0 : !a) {{
      ^bb0(%sum: f32, %offset: f32, %_: f32):
        %y = arith.addf %offset, %sum : f32
        %positive = arith.cmpf ugt, %y, %zero : f32
        %kept = arith.select %positive, %y, %zero : f32
        linalg.yield %kept : f32
      }} -> !a
      %b0 = arith.constant dense<0.0> : !b
      %b = linalg.depthwise_conv_2d_nhwc_hwc ins(%relu, %depthwise : !a, tensor<2x2x4xf32>)
        outs(%b0 : !b) -> !b
      %c0 = arith.constant dense<0xFF800000> : !c
      %window = tensor.empty() : tensor<3x3xf32>
      %c = linalg.pooling_nhwc_max {{strides = dense<2> : tensor<2xi64>}}
        ins(%b, %window : !b, tensor<3x3xf32>) outs(%c0 : !c) -> !c
      %flat = tensor.collapse_shape %c [[0, 1, 2, 3]] : !c into tensor<16xf32>
      %out = linalg.matvec ins(%dense, %flat : tensor<5x16xf32>, tensor<16xf32>)
        outs(%shift : tensor<5xf32>) -> tensor<5xf32>
      return %out : tensor<5xf32>
    }}""")
    samples = random.normal(0, 1, (8, 1, 8, 8, 2)).astype(np.float32)
    result = calibrate(module, [[x] for x in samples])
    assert formed(result.module) == {
        "quant.qcast": 1,
        "qnn.conv": 2,
        "qnn.max_pool": 1,
        "qnn.matmul": 1,
        "qnn.requantize": 3,
        "quant.dcast": 1,
    }
    stored = [t for t in cast_types(result.module, "quant.dcast") if t.storage.is_narrowed]
    assert [type.quantized_dimension for type in stored] == [3, 2, 0]

    def windows(x, size):
        return np.lib.stride_tricks.sliding_window_view(x, (size, size), (1, 2))

    x = np.maximum(np.einsum("nhwcij,ijcf->nhwf", windows(samples[:, 0], 3), first) + bias, 0)
    x = np.einsum("nhwcij,ijc->nhwc", windows(x, 2), depthwise)
    x = windows(x, 3)[:, ::2, ::2].max(axis=(4, 5)).reshape(8, 16) @ dense.T + shift
    assert decibels(x, outputs(result.module, samples)) > 30


def test_biases_make_up_for_the_mean_error_of_the_weights():
    # With too few samples to measure the last layer's, this is the calculated correction alone.
    samples = SAMPLES[:7] + 3
    result = calibrate(parse(mlp()), [[x] for x in samples], weight_bits=4, block_size=0)
    assert formed(result.module) == INTEGER_MLP
    errors = (outputs(result.module, samples) - mlp_in_numpy(samples)).reshape(-1, 6)
    plain = [np.rint(w / (s := np.abs(w).max(axis=0) / 7)) * s for w in (W1, W2)]
    uncorrected = mlp_in_numpy(samples, plain[0], B1, plain[1]) - mlp_in_numpy(samples)
    offset = np.linalg.norm(uncorrected.reshape(-1, 6).mean(axis=0))
    assert np.linalg.norm(errors.mean(axis=0)) < offset / 10


def test_a_range_gives_up_a_rare_value_and_keeps_a_lattice():
    random = np.random.default_rng(0)
    tailed = random.laplace(0, 1, (8, 200_000)).astype(np.float32)
    result = calibrate(parse(IDENTITY), [[x] for x in tailed])
    (type,) = cast_types(result.module, "quant.qcast")
    step = (tailed.max() - tailed.min()) / 255
    assert type.scale < 0.9 * step
    assert result.snr_db > decibels(tailed, np.rint(tailed / step) * step) + 1

    pixels = random.integers(0, 256, (8, 5000)).astype(np.float32)
    assert calibrate(parse(IDENTITY), [[x] for x in pixels]).snr_db == np.inf


def test_a_small_tensor_gets_room_for_inputs_that_were_not_seen():
    random, module = np.random.default_rng(0), parse(IDENTITY)
    unseen = random.normal(0, 1, (1, 100_000)).astype(np.float32)
    ours, min_max = [], []
    for samples in random.normal(0, 1, (6, 16, 10)).astype(np.float32):
        result = calibrate(module, [[x] for x in samples])
        ours.append(decibels(unseen, outputs(result.module, unseen)))
        min_max.append(decibels(unseen, np.clip(unseen, samples.min(), samples.max())))
    assert np.mean(ours) > np.mean(min_max) + 6


@pytest.mark.parametrize("value", [0, 0.3, -7, 1e-30])
def test_an_input_that_never_varies(value):
    samples = np.full((8, 4, 64), value, np.float32)
    result = calibrate(parse(mlp()), [[x] for x in samples])
    assert formed(result.module) == INTEGER_MLP
    assert decibels(mlp_in_numpy(samples), outputs(result.module, samples)) > 35


def test_dead_channels_keep_their_biases():
    w1, b1 = W1.copy(), np.abs(B1) + 1
    w1[:, 0], w1[:, 1] = 0, w1[:, 1] * 1e-12
    w2 = np.eye(16, 6, dtype=np.float32)
    result = calibrate(parse(mlp(w1, b1, w2)), CALLS[:4])
    assert formed(result.module) == INTEGER_MLP
    _, hidden, scores = cast_types(result.module, "quant.qcast")
    errors = outputs(result.module, UNSEEN)[..., :2] - b1[:2]
    assert np.abs(errors).max() <= (hidden.scale + scores.scale) / 2


def test_wider_types_and_blocks():
    result = calibrate(parse(mlp()), CALLS, activation_bits=16, weight_bits=16)
    assert formed(result.module) == INTEGER_MLP
    assert decibels(mlp_in_numpy(UNSEEN), outputs(result.module, UNSEEN)) > min_max_ratio(16)

    with pytest.warns(QuantWarning, match="2 of 2 layers have weights in blocks"):
        result = calibrate(parse(mlp()), CALLS, weight_bits=4)
    assert decibels(mlp_in_numpy(UNSEEN), outputs(result.module, UNSEEN)) > 18


def test_without_samples_only_weights_are_quantized():
    result = calibrate(parse(mlp()), weight_bits=4)
    assert (result.snr_db, cast_types(result.module, "quant.qcast")) == (None, [])
    types = cast_types(result.module, "quant.dcast")
    assert [(str(t.storage), t.block_sizes) for t in types] == [
        ("i4", {0: 32, 1: 1}),
        ("i4", {0: 16, 1: 1}),
    ]

    def min_max(weights, length):
        blocks = weights.reshape(-1, length, weights.shape[1])
        low, high = blocks.min(1, keepdims=True), blocks.max(1, keepdims=True)
        scale = (high - low) / 15
        zero = np.rint(-low / scale)
        return ((np.clip(np.rint(blocks / scale) + zero, 0, 15) - zero) * scale).reshape(
            weights.shape
        )

    x, w2 = np.eye(64, dtype=np.float32).reshape(16, 4, 64), np.eye(16, 6, dtype=np.float32)
    shifted = calibrate(parse(mlp(b1=B1 * 0 + 9, w2=w2)), weight_bits=4).module
    restored = outputs(shifted, x).reshape(64, 6) - 9
    assert decibels(W1[:, :6], restored) > decibels(W1[:, :6], min_max(W1, 32)[:, :6])


@pytest.mark.slow
def test_min_snr_widens_the_worst_activations_and_then_weights():
    module, expected = parse(mlp()), mlp_in_numpy(SAMPLES)
    plain = calibrate(module, CALLS)
    rows = quantdialect.report(plain.module, CALLS, reference=module)
    worst = [row.layer for row in rows if not row.is_weights]
    assert calibrate(module, CALLS, min_snr=plain.snr_db - 1).widened == ()

    some = calibrate(module, CALLS, min_snr=plain.snr_db + 1)
    assert some.widened == ((worst[0], False, 16),)
    assert decibels(expected, outputs(some.module, SAMPLES)) >= plain.snr_db + 1

    # With more samples than the ranking uses.
    every = calibrate(module, CALLS + [[x] for x in UNSEEN[:3]], min_snr=70)
    assert [tensor.layer for tensor in every.widened[:3]] == worst
    assert [tensor.is_weights for tensor in every.widened] == [False] * 3 + [True] * 2
    assert decibels(expected, outputs(every.module, SAMPLES)) >= 70
    assert formed(every.module) == INTEGER_MLP

    with pytest.raises(QuantError, match=r"150 dB cannot be reached: the widest types give 7\d"):
        calibrate(module, CALLS, min_snr=150)
    with pytest.raises(QuantError, match="widest types that onnxruntime has give 3"):
        calibrate(module, CALLS, min_snr=70, runtime="onnxruntime")


def test_memory_does_not_grow_with_the_samples():
    def peak(count):
        random = np.random.default_rng(0)
        samples = ([random.random(100_000, np.float32)] for _ in range(count))
        tracemalloc.start()
        calibrate(parse(IDENTITY), samples)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    few = peak(8)
    assert peak(64) < few + 400_000


def spoiled(value):
    x = SAMPLES[2].copy()
    x[1, 5] = value
    return [*CALLS[:2], [x]]


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (spoiled(np.nan), {}, r"sample 2: input 0 has NaN at \[1, 5\]"),
        (spoiled(-np.inf), {}, "sample 2: input 0 has an infinity"),
        ([CALLS[0], [SAMPLES[0] * 0 + 3e38]], {}, "sample 1: the float model's result 0 has"),
        ([CALLS[0], [SAMPLES[1, :3]]], {}, r"sample 1: input 0 has shape \[3, 64\]"),
        ([[]], {}, "sample 0: @main takes 1 input, but got 0"),
        ([], {}, "at least one sample"),
        (None, {}, "needs samples"),
        (None, {"weight_bits": 4, "min_snr": 3}, "needs samples"),
        (CALLS, {"min_snr": np.nan}, "finite"),
        (CALLS, {"activation_bits": 4}, "activations must have 8 or 16 bits, not 4"),
        (CALLS, {"block_size": 16}, "needs 4-bit weights"),
        (CALLS, {"runtime": "tpu"}, "unknown runtime"),
        (CALLS, {"runtime": "litert", "weight_bits": 16}, "weights on litert must have 4 or 8"),
        (CALLS, {"runtime": "litert", "weight_bits": 4, "block_size": 8}, "no kernel for blocks"),
    ],
)
def test_what_is_refused(samples, options, message):
    with pytest.raises(QuantError, match=message):
        calibrate(parse(mlp()), samples, **options)


def test_models_that_are_refused():
    with pytest.raises(QuantError, match="this model is quantized"):
        calibrate(calibrate(parse(mlp()), weight_bits=4).module, CALLS)
    with pytest.raises(QuantError, match="nothing that can be quantized"):
        calibrate(parse(IDENTITY.replace("f32", "i32")), [[np.int32([1])]])
    with pytest.raises(QuantError, match="weights or its bias hold NaN"):
        calibrate(parse(mlp(w2=W2 * np.float32("nan"))), weight_bits=4)
