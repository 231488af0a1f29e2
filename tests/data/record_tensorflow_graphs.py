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
    x = normal(batch, *shape[1:])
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


FOLDER.mkdir(exist_ok=True)
record("every_op", every_op, [None, 6, 5, 4], 2, "tf-standard-pipeline")
record("mobile", mobile, [None, 8, 8, 3], 64, UNFOLDED)
