"""What torchao and Brevitas write, against PyTorch's recorded outputs and ONNX Runtime."""

import numpy as np
import pytest
from quantized_graphs import QuantizedGraph, random_codes, random_scales, session

import quantdialect
from quantdialect import Program
from quantdialect.passes import FormQnnOpsPass

from support import DATA

F = np.float32


def formed(graph, folder):
    module = quantdialect.load(graph.save(folder))
    FormQnnOpsPass().apply(quantdialect.make_context(), module)
    return module


def expected_of(graph, is_optimized=False):
    return session(graph.model().SerializeToString(), is_optimized).run(None, graph.feeds)[0]


def rounded(graph, x, scale, zero):
    return graph.node(
        "DequantizeLinear", graph.node("QuantizeLinear", x, F(scale), zero), F(scale), zero
    )


@pytest.mark.parametrize(("name", "weights"), [("pt2e", "i8"), ("qonnx", "i4"), ("qcdq", "i4")])
def test_each_layer_of_a_recorded_export_is_integer(name, weights):
    module = quantdialect.load(path := DATA / f"training/{name}.onnx")
    FormQnnOpsPass().apply(quantdialect.make_context(), module)
    layers = [op for op in module.walk() if op.name in ("qnn.conv", "qnn.matmul")]
    assert [op.operands[1].type.element_type.storage.name for op in layers] == [weights] * 3
    data = np.load(path.with_suffix(".npz"))
    for program in Program(path), Program(module):
        np.testing.assert_allclose([*map(program, data["inputs"])], data["outputs"], atol=1e-6)


@pytest.mark.parametrize(("zero", "folds_weights"), [(np.uint8(130), True), (np.int8(-3), False)])
def test_each_layer_of_a_pt2e_export_is_one_integer_product(tmp_path, zero, folds_weights):
    """Only the layers' inputs are quantized. Biases, residuals and pools are floats."""
    graph, random = QuantizedGraph(), np.random.default_rng(0)

    def weights(*shape):
        codes, scales = random_codes(random, np.int8, *shape), random_scales(random, shape[0]) / 10
        parameters = scales, np.zeros(shape[0], np.int8)
        if not folds_weights:
            codes = graph.node("QuantizeLinear", F((codes.T * scales).T), *parameters, axis=0)
        return graph.node("DequantizeLinear", codes, *parameters, axis=0)

    def bias(count):
        return F(random.normal(0, 0.2, count))

    def conv(x, inputs, **options):
        operands = rounded(graph, x, 0.031, zero), weights(4, inputs, 3, 3), bias(4)
        return graph.node("Relu", graph.node("Conv", *operands, pads=[1] * 4, **options))

    def linear(x):
        matrix = graph.node("Transpose", weights(4, 4))
        product = graph.node("MatMul", rounded(graph, x, 0.043, zero), matrix)
        return graph.node("Add", product, bias(4))

    x = conv(graph.input(F(random.normal(0, 1, (2, 3, 6, 6)))), 3)
    x = graph.node("Add", conv(x, 1, group=4), x)
    x = conv(graph.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), 4)
    x = linear(graph.node("Transpose", graph.node("Reshape", x, [2, 4, 9]), perm=[0, 2, 1]))
    x = graph.node("LayerNormalization", graph.node("Add", linear(x), x), bias(4) + 1)
    x = rounded(graph, graph.node("ReduceMean", x, [1], keepdims=0), 0.013, zero)
    graph.output("Gemm", x, weights(3, 4), bias(3), transB=1)

    module = formed(graph, tmp_path)
    names = [op.name for op in module.walk()]
    assert (names.count("qnn.conv"), names.count("qnn.matmul")) == (3, 3)
    # A code that falls on the other side of a tie moves a result by at most 0.013 * 127 * 0.004.
    np.testing.assert_allclose(
        Program(module)(*graph.feeds.values()), expected_of(graph), atol=0.007
    )


@pytest.mark.long(engine="iree")
@pytest.mark.parametrize("batch", [5, "n"])
def test_a_layer_that_a_quantizer_and_a_residual_share_is_computed_once(tmp_path, engine, batch):
    graph, random = QuantizedGraph(), np.random.default_rng(0)
    x = graph.input(F(random.normal(0, 1, (5, 6))), (batch, 6))
    x = rounded(graph, x, 0.031, np.uint8(130))
    w = graph.node("DequantizeLinear", random_codes(random, np.int8, 6, 4), F(0.004))
    y = graph.output("Gemm", x, w, F(random.normal(0, 1, 4)))
    graph.output("QuantizeLinear", y, F(0.037), np.int8(0))
    module = formed(graph, tmp_path)
    assert [op.name for op in module.walk()].count("qnn.matmul") == 1
    floats, _ = Program(module, engine=engine)(*graph.feeds.values())
    np.testing.assert_allclose(floats, expected_of(graph), atol=1e-6)


def test_a_last_layer_behind_a_max_pool_is_integer(tmp_path):
    graph, random = QuantizedGraph(), np.random.default_rng(0)
    x = rounded(graph, graph.input(F(random.normal(0, 1, (2, 3, 4, 4)))), 0.031, np.uint8(130))
    x = graph.node("Flatten", graph.node("MaxPool", x, kernel_shape=[3, 3], pads=[1, 0, 0, 0]))
    graph.output(
        "MatMul", x, graph.node("DequantizeLinear", random_codes(random, np.int8, 18, 4), F(0.004))
    )
    module = formed(graph, tmp_path)
    assert [op.name for op in module.walk()].count("qnn.matmul") == 1
    np.testing.assert_allclose(
        Program(module)(*graph.feeds.values()), expected_of(graph), atol=2e-6
    )


def clipped_layer(low, high, zero=0, has_floats=False):
    graph, random = QuantizedGraph(13), np.random.default_rng(0)
    dtype = np.int8 if low < 0 else np.uint8
    x = rounded(graph, graph.input(F(random.normal(0, 1, (2, 16, 4, 4)))), 0.031, np.uint8(130))
    codes, scales = random_codes(random, dtype, 16, 16, 3, 3, bound=20), random_scales(random, 16)
    parameters = scales, np.full(16, zero, dtype)
    if has_floats:
        codes = graph.node("QuantizeLinear", F(codes * 0.0173), *parameters, axis=0)
    codes = graph.node("Clip", codes, dtype(low), dtype(high))
    y = graph.node("Conv", x, graph.node("DequantizeLinear", codes, *parameters, axis=0))
    graph.outputs.append(rounded(graph, y, 0.11, np.uint8(128)))
    return graph


@pytest.mark.parametrize("has_floats", [False, True])
@pytest.mark.parametrize(
    ("low", "high", "zero", "storage"),
    [(-7, 7, 0, "i4"), (-1, 1, 0, "i4"), (0, 15, 7, "u4"), (-8, 8, 0, "i8"), (0, 15, 16, "u8")],
)
def test_clipped_weights_are_four_bit_types(tmp_path, low, high, zero, storage, has_floats):
    graph = clipped_layer(low, high, zero, has_floats)
    module = formed(graph, tmp_path)
    (conv,) = (op for op in module.walk() if op.name == "qnn.conv")
    assert conv.operands[1].type.element_type.storage.name == storage
    np.testing.assert_array_equal(Program(module)(*graph.feeds.values()), expected_of(graph))


@pytest.mark.parametrize("has_floats", [False, True])
def test_clipped_weights_take_half_a_byte_in_c(tmp_path, has_floats):
    path = clipped_layer(-7, 7, has_floats=has_floats).save(tmp_path)
    assert quantdialect.compile_model(path, tmp_path / "net.c").constant_bytes < 0.7 * 16 * 16 * 9


@pytest.mark.parametrize("has_floats", [False, True])
def test_to_a_named_runtime_they_are_still_bytes(tmp_path, has_floats):
    graph = clipped_layer(-7, 7, has_floats=has_floats)
    (saved := tmp_path / "saved.mlir").write_text(str(quantdialect.load(graph.save(tmp_path))))
    actual = Program(saved, runtime="onnxruntime")(*graph.feeds.values())
    np.testing.assert_array_equal(actual, expected_of(graph, is_optimized=True))


@pytest.mark.parametrize(
    ("dtype", "name"), [(np.int8, "qnn.resize"), (np.int16, "qnn.weighted_sum")]
)
def test_a_formed_resize_is_within_one_code(tmp_path, dtype, name):
    graph, limits = QuantizedGraph(), np.iinfo(dtype)
    codes = np.random.default_rng(0).integers(limits.min, limits.max, (1, 4, 1, 300), dtype)
    x = graph.node("DequantizeLinear", graph.input(codes), F(0.01))
    resized = graph.node("Resize", x, None, None, np.int64([1, 4, 1, 701]), mode="linear")
    graph.output("QuantizeLinear", resized, F(0.01), dtype(0))
    module = formed(graph, tmp_path)
    assert name in [op.name for op in module.walk()]
    np.testing.assert_allclose(F(Program(module)(codes)), expected_of(graph), atol=1, rtol=0)
