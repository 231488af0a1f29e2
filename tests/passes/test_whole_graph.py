"""After forming, a quantized CNN has only `qnn` ops, casts and plain data movement."""

from collections import Counter

import numpy as np
import pytest
from quantized_graphs import QuantizedGraph, onnx, random_codes, session
from tflite_cases import Cases, conv, fully_connected
from tflite_models import pack

import quantdialect
from quantdialect.frontends.tflite.model import import_model
from quantdialect.passes import FormQnnOpsPass

from support import DATA, assert_same

quantization = pytest.importorskip("onnxruntime.quantization")

PLAIN = ("qnn.", "quant.", "tensor.", "func.", "arith.constant", "linalg.transpose")


def formed(source, runtime=None, **options):
    module = source
    if not hasattr(source, "walk"):
        module = quantdialect.load(source, runtime=runtime, **options)
    FormQnnOpsPass(runtime=runtime, **options).apply(quantdialect.make_context(True), module)
    return module


def ops_of(module):
    return Counter(op.name for function in module.ops for op in function.body.ops)


def assert_whole(module, *expected):
    ops = ops_of(module)
    assert [name for name in ops if not name.startswith(PLAIN)] == []
    assert {f"qnn.{name}" for name in expected} <= set(ops)


@pytest.mark.filterwarnings("ignore::quantdialect.QuantWarning")
@pytest.mark.parametrize(
    ("name", "runtime", "expected"),
    [
        ("onnx/onnx_cnn_int8.onnx", "onnxruntime", "max_pool"),
        ("onnx/onnx_cnn_int16.onnx", None, "max_pool"),
        ("tensorflow_graphs/mobile.mlir", "litert", "max_pool"),
        ("tensorflow_graphs/segmenter.mlir", "litert", "resize"),
        ("tensorflow/tf_fq_qat_conv_unfolded.mlir", "tflite-micro", "conv"),
        ("format2/unet_int8.imported.mlir", None, "take"),
    ],
)
def test_a_stored_cnn(name, runtime, expected):
    assert_whole(formed(DATA / name), expected)
    if runtime:
        assert_whole(formed(DATA / name, runtime, approximate=True), expected)


@pytest.mark.parametrize("runtime", [None, "litert"])
def test_a_tflite_file_needs_no_forming(runtime):
    for name, expected in (("unet_int8", "take"), ("mobile_floatio", "max_pool")):
        assert_whole(quantdialect.load(DATA / f"tflite/{name}.tflite", runtime=runtime), expected)


STABLEHLO_CNN = """
!x = !quant.uniform<i8:f32, 0.5:-3>
!w = !quant.uniform<i8:f32, 0.25>
!s = !quant.uniform<i32:f32, 0.125>
func.func @main(%real: tensor<1x6x6x2xf32>, %w: tensor<3x3x2x4x!w>) -> tensor<1x4x2x2xf32> {
  %x = stablehlo.uniform_quantize %real : (tensor<1x6x6x2xf32>) -> tensor<1x6x6x2x!x>
  %s = stablehlo.convolution(%x, %w)
    dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
    window = {} {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<1x6x6x2x!x>, tensor<3x3x2x4x!w>) -> tensor<1x4x4x4x!s>
  %y = stablehlo.uniform_quantize %s : (tensor<1x4x4x4x!s>) -> tensor<1x4x4x4x!x>
  %zero = "stablehlo.constant"() <{value = dense<-3> : tensor<1x4x4x4xi8>}>
    : () -> tensor<1x4x4x4x!x>
  %relu = stablehlo.maximum %y, %zero : tensor<1x4x4x4x!x>
  %lowest = "stablehlo.constant"() <{value = dense<-128> : tensor<i8>}>
    : () -> tensor<!x>
  %pooled = "stablehlo.reduce_window"(%relu, %lowest) <{
      window_dimensions = array<i64: 1, 3, 3, 1>, window_strides = array<i64: 1, 2, 2, 1>,
      padding = dense<[[0, 0], [0, 1], [0, 1], [0, 0]]> : tensor<4x2xi64>}> ({
  ^bb0(%a: tensor<!x>, %b: tensor<!x>):
    %m = stablehlo.maximum %a, %b : tensor<!x>
    stablehlo.return %m : tensor<!x>
  }) : (tensor<1x4x4x4x!x>, tensor<!x>) -> tensor<1x2x2x4x!x>
  %turned = stablehlo.transpose %pooled, dims = [0, 3, 1, 2]
    : (tensor<1x2x2x4x!x>) -> tensor<1x4x2x2x!x>
  %result = stablehlo.uniform_dequantize %turned : (tensor<1x4x2x2x!x>) -> tensor<1x4x2x2xf32>
  return %result : tensor<1x4x2x2xf32>
}
"""


@pytest.mark.parametrize("runtime", [None, "litert"])
def test_a_stablehlo_cnn(runtime):
    assert_whole(formed(quantdialect.parse(STABLEHLO_CNN), runtime), "conv", "max_pool")


def test_hybrid_layers_are_qnn_products():
    model = Cases(0, np.float32)
    for family in (conv, fully_connected):
        family(model, is_hybrid=True)
    ops = ops_of(import_model(pack(model.tables()), runtime="litert"))
    assert (ops["qnn.conv"], ops["qnn.matmul"]) == (1, 1)


@pytest.fixture(scope="module")
def float_cnn(tmp_path_factory):
    """The file and some inputs of a CNN with every kind of maximum, and a nearest resize."""
    random, g = np.random.default_rng(0), QuantizedGraph(opset=17)
    samples = random.standard_normal((3, 1, 3, 9, 9), np.float32)

    def convolved(x, *shape, **attributes):
        return g.node("Conv", x, random.standard_normal(shape, np.float32) / 4, **attributes)

    x = g.node("Relu", convolved(g.input(samples[0]), 4, 3, 3, 3, pads=[1] * 4))
    x = g.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 0, 0], ceil_mode=1)
    x = g.node("Resize", convolved(x, 4, 4, 1, 1), None, np.float32([1, 1, 2, 2]), mode="nearest")
    x = g.node("MaxPool", convolved(x, 4, 4, 1, 1), kernel_shape=[2, 2], dilations=[2, 2])
    g.output("Conv", x, random.standard_normal((2, 4, 3, 3), np.float32))
    model, path = g.model(), tmp_path_factory.mktemp("cnn") / "float.onnx"
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    onnx.save(model, path)
    return path, samples


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_a_cnn_that_onnx_runtime_quantized(float_cnn, tmp_path, form):
    source, samples = float_cnn

    class Samples(quantization.CalibrationDataReader):
        remaining = ({"x0": x} for x in samples)

        def get_next(self):
            return next(self.remaining, None)

    path, types = tmp_path / "quantized.onnx", quantization.QuantType
    format = quantization.QuantFormat[form]
    quantization.quantize_static(source, path, Samples(), format, activation_type=types.QUInt8)
    assert_whole(formed(path), "max_pool", "take")
    assert_whole(module := formed(path, "onnxruntime"), "max_pool", "take")
    (expected,) = session(path, is_optimized=True).run(None, {"x0": samples[0]})
    assert_same(quantdialect.Program(module)(samples[0]), expected)


@pytest.mark.parametrize("runtime", [None, "tflite-micro", "onnxruntime"])
def test_a_calibrated_cnn(float_cnn, runtime):
    source, samples = float_cnn
    module = quantdialect.calibrate(source, [[x] for x in samples], runtime=runtime).module
    assert_whole(formed(module, runtime), "max_pool", "take")


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_maxima_of_codes_keep_onnx_runtimes_values(tmp_path, dtype):
    random, g = np.random.default_rng(1), QuantizedGraph(opset=17)
    grid = np.float32(0.02), dtype(100)
    x = g.node("QuantizeLinear", g.input(random.standard_normal((2, 3, 7, 6), np.float32)), *grid)
    pooled = g.output("MaxPool", x, kernel_shape=[2, 3], strides=[2, 1], pads=[1, 2, 0, 1])
    g.output("Clip", pooled, dtype(90), dtype(120))
    g.output("ReduceMax", x, axes=[1, 3])
    g.output("Resize", x, None, np.float32([1, 1, 1.5, 0.7]), mode="nearest")
    g.output("Max", x, random_codes(random, dtype, 3, 1, 6))
    g.output("Min", g.input(random_codes(random, dtype, 6)), x)
    assert_whole(formed(g.save(tmp_path)), "max_pool", "reduce_max", "maximum", "minimum", "take")
    for name, actual, expected in g.compared(tmp_path, fuse=True):
        assert_same(actual, expected, name)


def test_a_max_pool_over_dynamic_sizes(tmp_path):
    g, grid = QuantizedGraph(), (np.float32(0.05), np.uint8(100))
    codes = random_codes(np.random.default_rng(3), np.uint8, 2, 3, 8, 5)
    x = g.node("DequantizeLinear", g.input(codes, ["n", 3, "h", "w"]), *grid)
    x = g.node("MaxPool", x, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 1])
    g.output("QuantizeLinear", x, *grid)
    assert ops_of(formed(g.save(tmp_path)))["qnn.max_pool"] == 1
    for name, actual, expected in g.compared(tmp_path, fuse=True):
        assert_same(actual, expected, name)


def test_dynamically_quantized_layers_are_qnn_products(tmp_path):
    random, g = np.random.default_rng(2), QuantizedGraph()
    real = g.input(random.standard_normal((1, 2, 6, 5), np.float32))
    x, _, zero = g.node("DynamicQuantizeLinear", real, results=3)
    filter = random_codes(random, np.uint8, 3, 2, 3, 3)
    for zero_point in (zero, np.uint8(7)):
        g.output("ConvInteger", x, filter, zero_point, np.uint8(9), pads=[1] * 4, strides=[2, 2])
        g.output("MatMulInteger", x, random_codes(random, np.int8, 5, 4), zero_point)
    g.output("MatMulInteger", x, g.input(random_codes(random, np.uint8, 5, 4)), zero, np.uint8(3))
    ops = ops_of(quantdialect.load(g.save(tmp_path)))
    assert (ops["qnn.conv"], ops["qnn.matmul"]) == (2, 3)
    for name, actual, expected in g.compared(tmp_path):
        assert_same(actual, expected, name)


@pytest.mark.parametrize("is_constant", [False, True])
def test_integer_sums_wrap_at_32_bits(tmp_path, is_constant):
    g, length = QuantizedGraph(), 40_000
    a, b = np.zeros((1, length), np.uint8), np.full((length, 1), 255, np.uint8)
    g.output("MatMulInteger", g.input(a), b if is_constant else g.input(b), np.uint8(255))
    assert g.run(tmp_path)[0].item() == 2**32 - 255 * 255 * length
