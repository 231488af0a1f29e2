"""The same layers as ONNX and as linalg give the bits that the runtimes give for a .tflite file."""

import numpy as np
import pytest
from c_support import Build
from tflite_cases import Cases
from tflite_models import constant

import quantdialect
from quantdialect.passes import ConvertQnnToChannelsLastPass

import support

onnx = pytest.importorskip("onnx")

RUNTIMES = ("tflite-micro", "litert")


class Twins(Cases):
    """A .tflite model of int8 codes in NHWC, and a QDQ model of `codes` in NCHW."""

    def __init__(self, codes):
        super().__init__(0, np.int8)
        self.codes, self.nodes, self.initializers, self.names = codes, [], [], {}

    def named(self, value):
        self.initializers.append(onnx.numpy_helper.from_array(value, f"c{len(self.initializers)}"))
        return self.initializers[-1].name

    def node(self, kind, *inputs, **attributes):
        name = f"n{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def shifted(self, codes):
        return (np.int32(codes) + 128 * (self.codes == np.uint8)).astype(self.codes)

    def parameters(self, tensor):
        return self.named(np.float32(tensor.scale)), self.named(self.shifted(tensor.zero_point))

    def real(self, tensor, order=None):
        if tensor.data is None:
            return self.node("DequantizeLinear", self.names[tensor], *self.parameters(tensor))
        data = self.named(tensor.data.transpose(order) if order else tensor.data)
        return self.node("DequantizeLinear", data, self.named(np.float32(tensor.scale)), axis=0)

    def both(self, real, kind, inputs, result, **options):
        self.names[result] = self.node("QuantizeLinear", real, *self.parameters(result))
        return self.op(kind, inputs, result, **options)

    def onnx_model(self):
        def described(tensor, name):
            type = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(self.codes))
            return onnx.helper.make_tensor_value_info(
                name, type, nchw(np.zeros(tensor.shape)).shape
            )

        inputs, outputs = (
            [described(tensor, self.names[tensor]) for tensor in side]
            for side in (self.feeds, self.outputs)
        )
        graph = onnx.helper.make_graph(self.nodes, "g", inputs, outputs, self.initializers)
        return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 21)])


def nchw(array):
    return array.transpose(0, 3, 1, 2) if array.ndim == 4 else array


def convolved(m, x):
    filter = constant(m.values([8, 3, 3, 8]), np.int8, np.linspace(1e-3, 2e-3, 8))
    bias = m.bias(x, filter, 8)
    real = m.node("Conv", m.real(x), m.real(filter, (0, 3, 1, 2)), m.real(bias), pads=[1] * 4)
    options = {"strideH": 1, "strideW": 1, "fusedActivationFunction": 1}
    result = m.result(x.shape, 0.0625, -99)
    return m.both(m.node("Relu", real), "CONV_2D", [x, filter, bias], result, **options)


def twins(codes):
    m, shape = Twins(codes), [2, 16, 16, 8]
    x, rows = m.random(shape, 0.0625, 5), m.random([300, 10], 0.03125, -7)
    m.names |= {x: "x", rows: "rows"}

    y = convolved(m, x)
    for kind in ("Add", "Sub", "Mul"):
        m.both(m.node(kind, m.real(x), m.real(y)), kind.upper(), [x, y], m.result(shape, 0.125, 3))
    real = m.node("AveragePool", m.real(x), kernel_shape=[2, 2], strides=[2, 2])
    window = {"filterHeight": 2, "filterWidth": 2, "strideH": 2, "strideW": 2}
    m.both(real, "AVERAGE_POOL_2D", [x], m.moved([2, 8, 8, 8], x), **window)
    real = m.node("GlobalAveragePool", m.real(x))
    m.both(real, "MEAN", [x, constant([1, 2])], m.result([2, 1, 1, 8], 0.01, 0), keepDims=True)
    m.both(m.node("Sigmoid", m.real(x)), "LOGISTIC", [x], m.result(shape, 1 / 256, -128))
    m.both(m.node("Tanh", m.real(x)), "TANH", [x], m.result(shape, 1 / 128, 0))
    m.both(m.node("HardSwish", m.real(x)), "HARD_SWISH", [x], m.result(shape, 0.03, -100))
    real = m.node("LeakyRelu", m.real(x), alpha=0.3)
    m.both(real, "LEAKY_RELU", [x], m.result(shape, 0.125, 0), alpha=0.3)
    slopes = constant(m.values([1, 1, 8]), np.int8, 2**-7)
    real = m.node("PRelu", m.real(x), m.real(slopes, (2, 0, 1)))
    m.both(real, "PRELU", [x, slopes], m.result(shape, 0.125, 0))
    real = m.node("Resize", m.real(x), "", "", m.named(np.int64([2, 8, 32, 24])), mode="linear")
    size = constant([32, 24])
    m.both(real, "RESIZE_BILINEAR", [x, size], m.moved([2, 32, 24, 8], x), halfPixelCenters=True)

    weights = constant(m.values([20, 10]), np.int8, 2**-7)
    bias = m.bias(rows, weights, 20)
    real = m.node("Gemm", m.real(rows), m.real(weights), m.real(bias), transB=1)
    y = m.both(real, "FULLY_CONNECTED", [rows, weights, bias], m.result([300, 20], 0.0625, 2))
    m.both(m.node("Softmax", m.real(y)), "SOFTMAX", [y], m.result(y.shape, 1 / 256, -128), beta=1.0)
    m.both(m.real(y), "QUANTIZE", [y], m.result(y.shape, 0.125, -5))
    return m


@pytest.mark.parametrize(
    ("runtime", "codes"),
    [(RUNTIMES[0], np.uint8), *((name, np.int8) for name in (*RUNTIMES, "xnnpack"))],
)
def test_a_qdq_model(runtime, codes, tmp_path):
    m = twins(codes)
    onnx.save(m.onnx_model(), tmp_path / "m.onnx")
    program = quantdialect.Program(tmp_path / "m.onnx", runtime=runtime)
    results = program.run([m.shifted(nchw(argument)) for argument in m.arguments])
    kinds = {outputs[0]: kind for kind, _, outputs, _ in m.ops}
    triples = zip(m.outputs, results, m.run_on(runtime), strict=True)
    assert [kinds[t] for t, got, want in triples if (got != m.shifted(nchw(want))).any()] == []


@pytest.mark.parametrize("target", ["numpy", "iree", "c"])
def test_a_qdq_model_that_is_made_channels_last(target, tmp_path):
    m, shape = Twins(np.uint8), [1, 6, 10, 8]
    m.names[x := m.random(shape, 0.0625, 5)] = "x"
    y = convolved(m, x)
    real = m.node("MaxPool", m.real(y), kernel_shape=[3, 3], strides=[2, 2], pads=[0, 0, 1, 1])
    window = {"filterHeight": 3, "filterWidth": 3, "strideH": 2, "strideW": 2}
    y = m.both(real, "MAX_POOL_2D", [y], m.moved([1, 3, 5, 8], y), **window)
    real = m.node("Resize", m.real(y), "", "", m.named(np.int64([1, 8, 6, 10])))
    y = m.both(real, "RESIZE_NEAREST_NEIGHBOR", [y, constant([6, 10])], m.moved(shape, y))
    y = m.both(m.node("Add", m.real(y), m.real(x)), "ADD", [y, x], m.result(shape, 0.125, 3))
    convolved(m, y)
    onnx.save(m.onnx_model(), tmp_path / "m.onnx")

    module = quantdialect.load(tmp_path / "m.onnx", runtime="tflite-micro")
    ConvertQnnToChannelsLastPass().apply(quantdialect.make_context(), module)
    text = quantdialect.print_module(module)
    assert (text.count('layout = "NHWC"'), text.count("qnn.take")) == (3, 1)
    arguments = [m.shifted(nchw(m.arguments[0]))]
    if target == "c":
        (build := Build(tmp_path)).add(module, [arguments])
        ((results,),) = build.run()
    else:
        results = quantdialect.Program(module, engine=target).run(arguments)
    for got, want in zip(results, m.run_on("tflite-micro"), strict=True):
        support.assert_same(got, m.shifted(nchw(want)))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_linalg(runtime, engine):
    m = Cases(0, np.int8)
    x, weights = m.random([200, 10], 2**-5, -7), constant(m.values([20, 10]), np.int8, 2**-7)
    m.op("FULLY_CONNECTED", [x, weights, None], m.result([200, 20], 2**-4, 2))
    a, b, c = (
        support.tensor(shape, support.uniform("i8", "f32", scale, zero_point))
        for shape, scale, zero_point in [
            ([200, 10], 2**-5, -7),
            ([10, 20], 2**-7, 0),
            ([200, 20], 2**-4, 2),
        ]
    )
    module = quantdialect.parse(f"""func.func @main(%x: {a}) -> {c} {{
      %codes = arith.constant {support.constant(weights.data.T)}
      %w = quant.scast %codes : tensor<10x20xi8> to {b}
      %lhs = quant.dcast %x : {a} to tensor<200x10xf32>
      %rhs = quant.dcast %w : {b} to tensor<10x20xf32>
      %zeros = arith.constant dense<0.0> : tensor<200x20xf32>
      %sums = linalg.matmul ins(%lhs, %rhs : tensor<200x10xf32>, tensor<10x20xf32>)
                outs(%zeros : tensor<200x20xf32>) -> tensor<200x20xf32>
      %y = quant.qcast %sums : tensor<200x20xf32> to {c}
      return %y : {c}
    }}""")
    got = quantdialect.Program(module, runtime=runtime, engine=engine)(*m.arguments)
    np.testing.assert_array_equal(got, m.run_on(runtime)[0])
    assert (got != quantdialect.Program(module)(*m.arguments)).any()
