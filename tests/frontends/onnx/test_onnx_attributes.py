"""Seeded random attributes of the ops that have many, against ONNX Runtime."""

import numpy as np
import pytest

from quantdialect import Program
from quantdialect.frontends.marks import NeedsStaticShapes

from effort import ROUNDS
from support import onnx_model, run_in_onnx_runtime, side_by_side

pytest.importorskip("onnx")

from quantdialect.frontends.onnx import import_model


def normal(random, *shape):
    return random.normal(size=shape).astype(np.float32)


def choose(random, *options):
    return options[random.integers(len(options))]


def window(random, may_be_same=True):
    rank = choose(random, 1, 2, 2, 3)
    kernel, strides, dilations = (random.integers(1, high, rank) for high in (4, 4, 3))
    attributes = {"kernel_shape": kernel.tolist(), "strides": strides.tolist()}
    if may_be_same and random.random() < 0.3:
        # ONNX Runtime has no dilation with these, nor a stride above the window's size.
        attributes["auto_pad"] = choose(random, "SAME_UPPER", "SAME_LOWER", "VALID")
        attributes["strides"] = np.minimum(strides, kernel).tolist()
    else:
        attributes["dilations"] = dilations.tolist()
        attributes["pads"] = random.integers(0, np.tile(kernel, 2)).tolist()
    return attributes, (kernel - 1) * dilations + random.integers(1, 6, rank)


def conv(random):
    (attributes, space), groups = window(random), choose(random, 1, 1, 2)
    weights = normal(random, 3 * groups, 2, *attributes["kernel_shape"])
    constants = {"w": weights, "b": normal(random, 3 * groups)}
    return "Conv", normal(random, 2, 2 * groups, *space), constants, attributes | {"group": groups}


def conv_transpose(random):
    (attributes, space), groups = window(random), choose(random, 1, 1, 2)
    if "pads" in attributes:
        attributes["output_padding"] = random.integers(0, attributes["strides"]).tolist()
    weights = normal(random, 2 * groups, 3, *attributes["kernel_shape"])
    x = normal(random, 2, 2 * groups, *space)
    constants = {"w": weights, "b": normal(random, 3 * groups)}
    return "ConvTranspose", x, constants, attributes | {"group": groups}


def pool(random):
    (attributes, space), op = window(random), choose(random, "MaxPool", "AveragePool")
    attributes["ceil_mode"] = choose(random, 0, 1) if "pads" in attributes else 0
    if op == "AveragePool":
        attributes["count_include_pad"] = choose(random, 0, 1)
    return op, normal(random, 2, 2, *space), {}, attributes


def resize(random):
    x = normal(random, 1, 2, *random.integers(1, 8, 2))
    attributes = {
        "mode": choose(random, "nearest", "nearest", "linear", "cubic"),
        "nearest_mode": choose(random, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
        "coordinate_transformation_mode": choose(
            random, "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"
        ),
    }
    constants = {"roi": np.float32([]), "scales": np.float32([])}
    if random.random() < 0.5:
        constants["sizes"] = [1, 2, *random.integers(1, 12, 2)]
    else:
        constants["scales"] = np.float32([1, 1, *random.choice([1, 1.5, 2, 2.6, 3], 2)])
    return "Resize", x, constants, attributes


def slice_(random):
    starts, ends = random.integers(-8, 8, (2, 2))
    constants = {"starts": starts, "ends": ends, "axes": random.permutation([0, -1, 1])[:2]}
    constants["steps"] = random.choice([-2, -1, 1, 1, 3], 2)
    return "Slice", normal(random, 5, 6, 4), constants, {}


def pad(random):
    mode = choose(random, "constant", "edge", "reflect", "wrap")
    constants = {"pads": random.integers(-2 * (mode == "constant"), 4, 6), "value": np.float32(7)}
    return "Pad", normal(random, 5, 6, 5), constants, {"mode": mode}


def reshape(random):
    def shape():
        sizes = np.ones(random.integers(1, 5), np.int64)
        for factor in (2, 2, 3, 5):
            sizes[random.integers(len(sizes))] *= factor
        return sizes

    before, after = shape(), shape()
    after[0] *= after[0] != before[0]
    if random.random() < 0.7:
        after[random.integers(len(after))] = -1
    return "Reshape", normal(random, *before), {"shape": after}, {}


def matmul(random):
    a = choose(random, (4,), (3, 4), (2, 3, 4), (2, 1, 1, 4))
    b = choose(random, (4,), (4, 1), (2, 4, 5), (1, 4, 5))
    return "MatMul", normal(random, *a), {"w": normal(random, *b)}, {}


def reduction(random):
    op = choose(random, "ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2", "ReduceLogSumExp")
    axes = random.permutation([0, 1, -1])[: random.integers(1, 4)]
    x = normal(random, *random.integers(1, 5, 3))
    return op, x, {"axes": axes}, {"keepdims": choose(random, 0, 1)}


KINDS = [conv, conv_transpose, pool, resize, slice_, pad, reshape, matmul, reduction]


def case(kind, seed):
    """Some axes are dynamic, unless the op needs their sizes."""
    random = np.random.default_rng(seed)
    op, x, constants, attributes = kind(random)
    shape = [None if size > 1 and random.random() < 0.3 else size for size in x.shape]
    node = (op, " ".join(["x", *constants]), "y", attributes)
    model = onnx_model([node], {"x": (x.dtype, shape)}, ["y"], constants)
    try:
        module = import_model(model.SerializeToString(), "")
    except NeedsStaticShapes:
        module = import_model(model.SerializeToString(), "", shapes={"x": x.shape})
    (expected,) = run_in_onnx_runtime(model, {"x": x})
    return module, x, expected, f"seed {seed}: {node} on {shape} = {x.shape}"


def check(cases, engine):
    modules, inputs, outputs, names = zip(*cases, strict=True)
    results = Program(side_by_side(modules), engine=engine).run(inputs)
    for actual, expected, name in zip(results, outputs, names, strict=True):
        assert actual.shape == expected.shape, name
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("kind", KINDS)
def test_on_the_numpy_engine(kind):
    check([case(kind, seed) for seed in range(30 * ROUNDS)], "numpy")


@pytest.mark.long
@pytest.mark.parametrize("round", range(ROUNDS))
def test_on_the_iree_engine(round):
    pytest.importorskip("iree.compiler")
    check([case(kind, 3 * round + seed) for kind in KINDS for seed in range(3)], "iree")
