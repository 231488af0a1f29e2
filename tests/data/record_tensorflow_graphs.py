"""Records graphs as TensorFlow prints them, with its outputs."""

import re
from pathlib import Path

import numpy as np
import tensorflow as tf

random = np.random.default_rng(0)
# The default pipeline folds the fake-quant of constant weights, and their grid is lost.
UNFOLDED = "func.func(tf-executor-to-functional-conversion)"
FOLDER = Path(__file__).with_name("tensorflow_graphs")


def normal(*shape, spread=1.0):
    return np.float32(random.normal(0, spread, shape))


def record(name, graph, shape, batch, pipeline):
    function = tf.function(graph).get_concrete_function(tf.TensorSpec(shape, name="x"))
    text = tf.mlir.experimental.convert_function(function, pipeline)
    (FOLDER / f"{name}.mlir").write_text(re.sub(r' \{device = ""\}', "", text))
    x = normal(batch, *(size or 7 for size in shape[1:]))
    outputs = {f"output{i}": y.numpy() for i, y in enumerate(tf.nest.flatten(function(x)))}
    np.savez_compressed(FOLDER / f"{name}.npz", inputs=x, **outputs)


def every_op(x):
    """`x` is ?x6x5x4."""
    rows = tf.reshape(x, [tf.shape(x)[0], -1, 4])
    flat = tf.reshape(x, [-1, 120])
    pads = [[0, 0], [1, 2], [0, 1], [0, 0]]
    scale, offset, mean, variance = *normal(3, 4), np.abs(normal(4))
    normalized = tf.raw_ops.FusedBatchNormV3(
        x=x, scale=scale, offset=offset, mean=mean, variance=variance, is_training=False
    )
    return [
        tf.nn.conv2d(x, normal(3, 2, 4, 3), [2, 1], "SAME"),
        tf.nn.conv2d(x, normal(2, 2, 4, 2), 1, "VALID", dilations=2),
        tf.nn.conv2d(x, normal(2, 2, 2, 6), 2, pads),
        tf.nn.depthwise_conv2d(x, normal(3, 3, 4, 2), [1, 2, 2, 1], "SAME"),
        tf.nn.bias_add(x, normal(4)),
        tf.nn.bias_add(x, normal(6), "NCHW"),
        tf.matmul(flat, normal(3, 120), transpose_b=True),
        tf.matmul(rows, rows, adjoint_a=True),
        tf.matmul(x, normal(6, 4, 2)),
        tf.nn.max_pool2d(x - 9, [3, 2], 2, "SAME"),
        tf.nn.avg_pool2d(x, 3, [2, 1], "SAME"),
        normalized.y,
        tf.nn.relu(x) + normal(5, 1),
        tf.nn.relu6(x * 5) - tf.sigmoid(x) * tf.tanh(x),
        tf.nn.leaky_relu(x, 0.1) / (tf.exp(x) + tf.math.rsqrt(tf.abs(x) + 1)),
        tf.maximum(tf.math.erf(x), -x) + tf.minimum(tf.square(x), tf.sqrt(tf.abs(x))),
        tf.math.squared_difference(x, tf.reduce_mean(x, -1, keepdims=True)),
        tf.reduce_mean(x, [1, 2]),
        tf.reduce_sum(x, 0) + tf.reduce_max(x, [0, 2], keepdims=True) - tf.reduce_min(x),
        tf.nn.softmax(rows) + tf.nn.log_softmax(rows),
        tf.transpose(x, [0, 3, 1, 2]),
        tf.concat([tf.pad(x, pads), tf.pad(x, pads, constant_values=2.5)], -1),
        tf.squeeze(tf.expand_dims(flat, 1), 1),
        tf.stack([flat, -flat], 1),
    ]


def activation(x, low=0.0, high=6.0):
    return tf.quantization.fake_quant_with_min_max_vars(x, low, high)


def weights(*shape):
    values = normal(*shape, spread=0.3)
    reach = np.abs(values).max(tuple(range(len(shape) - 1)))
    quantize = tf.quantization.fake_quant_with_min_max_vars_per_channel
    return quantize(values, -reach, reach, narrow_range=True)


def mobile(x):
    """A network trained with fake quantization, in the manner of MobileNet."""
    x = activation(x, -3.0, 3.0)
    x = tf.nn.bias_add(tf.nn.conv2d(x, weights(3, 3, 3, 4), 2, "SAME"), normal(4))
    block = x = activation(tf.nn.relu6(x))
    filter = tf.quantization.fake_quant_with_min_max_args(normal(3, 3, 4, 1, spread=0.3), -1, 1)
    x = activation(tf.nn.relu(tf.nn.depthwise_conv2d(x, filter, [1] * 4, "SAME")))
    x = tf.nn.conv2d(x, weights(1, 1, 4, 4), 1, "VALID")
    scale, offset, mean, variance = *normal(3, 4), np.abs(normal(4)) + 1
    x = tf.raw_ops.FusedBatchNormV3(
        x=x, scale=scale, offset=offset, mean=mean, variance=variance, is_training=False
    ).y
    x = activation(activation(x, -4.1, 3.7) + block, -3.9, 7.43)
    x = activation(tf.reduce_mean(tf.nn.max_pool2d(x, 2, 2, "VALID"), [1, 2]), -2.03, 6.1)
    return activation(tf.matmul(tf.reshape(x, [-1, 4]), weights(4, 5)) + normal(5), -5.0, 5.0)


def picks_and_sizes(x):
    """`x` is ?x6x5x4."""
    batch, ids = tf.shape(x)[0], tf.cast(tf.abs(x[:, :3, 0, 0]) * 1.1, tf.int32)
    ids, first = tf.minimum(ids, 3), tf.transpose(x, [0, 3, 1, 2])
    up = tf.nn.conv2d_transpose
    pads = [[0, 0], [1, 2], [0, 1], [0, 0]]
    resizes = [
        resize(images=x, size=size, **options)
        for resize in (tf.raw_ops.ResizeBilinear, tf.raw_ops.ResizeNearestNeighbor)
        for options in ({}, {"align_corners": True}, {"half_pixel_centers": True})
        for size in ([9, 3], [1, 10])
    ]
    return [
        up(x, normal(3, 2, 2, 4), [batch, 12, 9, 2], 2, "SAME"),
        up(x, normal(3, 2, 1, 4), [batch, 14, 16, 1], [2, 3], "VALID"),
        up(x, normal(1, 1, 1, 4), [batch, 12, 10, 1], 2, "SAME"),
        up(x, normal(4, 3, 1, 4), [batch, 11, 10, 1], 2, pads),
        up(x, normal(2, 2, 3, 4), [batch, 6, 5, 3], 1, "SAME"),
        *resizes,
        tf.image.resize(x, tf.shape(x)[1:3] * 2)[..., :1],
        x[:, 1:-1, ::2],
        x[..., ::-1][:, 5:0:-2, None, -1],
        x[:, None, ..., 2, None],
        tf.slice(x, [0, 1, 2, 0], [-1, 2, -1, 3]),
        *tf.split(x, 2, -1),
        *tf.split(x, [1, -1, 2], 1),
        *tf.unstack(x[:, :2], axis=1),
        tf.tile(x[:, :2, :2], [1, 2, 1, 3]),
        tf.gather(normal(4, 3), ids),
        tf.gather(x, [[2, 0], [1, 1]], axis=-2),
        tf.gather(first, tf.cast(ids, tf.int64), batch_dims=1),
        tf.cast(tf.cast(x * 3, tf.int32), tf.float32),
        tf.cast(tf.cast(x, tf.float16), tf.float64),
        tf.cast(tf.cast(tf.abs(x) * 60, tf.uint8), tf.float32),
        tf.cast(tf.cast(ids, tf.bool), tf.float32) + tf.cast(tf.not_equal(ids, 1), tf.float32),
        tf.where(x > 0.5, x, tf.cast(x <= -1, tf.float32)),
        tf.argmax(tf.nn.relu(x), -1),
        tf.argmin(x, 1, tf.int32),
    ]


def any_length(x):
    """`x` is ?x?x4, as a batch of texts is."""
    batch, length, _ = tf.unstack(tf.shape(x), 3)
    rows = tf.reshape(x, [1, batch * length, 4, 1])
    ones, none = tf.fill([batch * length], 1.5), tf.zeros([0])
    normalized = tf.raw_ops.FusedBatchNormV3(
        x=rows, scale=ones, offset=ones, mean=none, variance=none, data_format="NCHW"
    )
    positions = tf.range(length)
    return [
        x[:, 0] + x[:, -1],
        x[:, 1:-2:2, ::-1],
        x[:, -3:, None],
        x[:, 9:],
        x[:, length - 2],
        tf.slice(x, [0, 2, 1], [-1, -1, 2]),
        x + tf.constant(normal(9, 4))[:length],
        x + tf.gather(normal(9, 4), positions),
        tf.gather(x, [1, 0], axis=1),
        tf.one_hot((positions - 3) // 2 + (positions - 4) % 3, 3, axis=0),
        x[:, : length // 2],
        tf.broadcast_to(x[:, 0, None], tf.shape(x)) * tf.raw_ops.OnesLike(x=x) + tf.zeros_like(x),
        tf.tile(normal(1, 1, 4), [batch, 1, 1]),
        tf.tensordot(x, normal(4, 3), [[2], [0]]),
        tf.einsum("abc,cde->abde", x, normal(4, 2, 3)),
        normalized.y,
        tf.nn.gelu(x) + tf.nn.gelu(x, approximate=True) + tf.math.log(x * x + 1),
        tf.cast(tf.logical_or(~(x > 0), (x >= 1) & (x < 2)), tf.int64),
        tf.cast(tf.equal(positions, 2), tf.float32) / tf.cast(length, tf.float32),
    ]


def segmenter(x):
    """A U-Net trained with fake quantization."""
    skip = x = activation(x, -3.0, 3.0)
    x = activation(tf.nn.relu(tf.nn.conv2d(x, weights(3, 3, 3, 4), 2, "SAME")))
    # The filter of a transposed convolution has its output channels second to last.
    filter = tf.transpose(weights(3, 3, 4, 2), [0, 1, 3, 2])
    up = tf.nn.conv2d_transpose(x, filter, [tf.shape(x)[0], 8, 8, 2], 2, "SAME")
    up = activation(tf.nn.relu(tf.nn.bias_add(up, normal(2))), 0.0, 7.31)
    smooth = activation(tf.image.resize(x[..., :2], [8, 8]), 0.0, 5.27)
    coarse = tf.image.resize(x[..., 2:], [8, 8], "nearest")
    x = activation(tf.concat([up, smooth, coarse, skip], -1), -3.13, 7.19)[:, 1:-1, 1:-1]
    return activation(tf.nn.conv2d(x, weights(1, 1, 9, 2), 1, "VALID"), -5.0, 5.0)


def classifier(x):
    """A text model trained with fake quantization. Its tokens come as floats."""
    ids = tf.cast(tf.minimum(tf.abs(x) * 8, 19), tf.int32)
    table = tf.quantization.fake_quant_with_min_max_args(normal(20, 8), -3, 3)
    x = activation(tf.gather(table, ids) + weights(6, 8), -4.1, 3.7)
    x = activation(tf.nn.relu(tf.matmul(x, weights(8, 8)) + normal(8)))
    return activation(tf.matmul(x[:, 0], weights(8, 3)), -5.0, 5.0)


FOLDER.mkdir(exist_ok=True)
record("every_op", every_op, [None, 6, 5, 4], 2, "tf-standard-pipeline")
record("mobile", mobile, [None, 8, 8, 3], 64, UNFOLDED)
record("picks_and_sizes", picks_and_sizes, [None, 6, 5, 4], 2, UNFOLDED)
record("segmenter", segmenter, [None, 8, 8, 3], 16, UNFOLDED)
record("classifier", classifier, [None, 6], 128, UNFOLDED)
record("any_length", any_length, [None, None, 4], 2, UNFOLDED)
