"""Networks whose scales are powers of two keep every tie when they are formed."""

import numpy as np
import pytest
from c_support import Build
from quantized_graphs import QuantizedGraph, session
from tosa_specification import run_by_specification

import quantdialect
from quantdialect import Program, QuantError, QuantWarning
from quantdialect.passes import ConvertQnnToTosaPass, FormQnnOpsPass, IntegerIoPass

from oracle import MODES
from support import opt

F = np.float32
QONNX_MODES = {
    "ROUND": "nearest_even",
    "HALF_UP": "nearest_away",
    "HALF_DOWN": "nearest_toward_zero",
    "UP": "away",
    "DOWN": "toward_zero",
    "CEIL": "up",
    "FLOOR": "down",
}


def rounded(steps, mode):
    return np.vectorize(MODES[mode], otypes=[float])(steps)


def windows(x, size):
    return np.lib.stride_tricks.sliding_window_view(x, size, (2, 3))


class Network:
    """A QONNX graph. A value is its name, and what the specification makes of it in f64."""

    def __init__(self, mode, zero, least_bits=1):
        self.graph, self.mode, self.zero, self.expected = QuantizedGraph(), mode, zero, []
        self.random, self.least_bits = np.random.default_rng(0), least_bits

    def quant(self, name, values, scale, bits, zero=0):
        bits = max(bits, self.least_bits)
        operands = name, F(scale), F(zero), F(bits)
        name = self.graph.node("qonnx.custom_op.general.Quant", *operands, rounding_mode=self.mode)
        steps = np.clip(values / scale + zero, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
        return name, (rounded(steps, QONNX_MODES[self.mode]) - zero) * scale

    def codes(self, shape, scale, bits, given=lambda values: values):
        values = self.random.integers(-(2 ** (bits - 1)), 2 ** (bits - 1), shape) * scale
        return self.quant(given(F(values)), values, scale, bits)

    def give(self, name, values, scale, bits=6):
        name, values = self.quant(name, values, scale, bits, self.zero)
        self.graph.outputs.append(name)
        self.expected.append(F(values))
        return name, values


def network(mode, zero, least_bits=1):
    net = Network(mode, zero, least_bits)
    node, give = net.graph.node, net.give
    x, xs = net.codes((1, 4, 6, 6), 1 / 4, 4, net.graph.input)
    y, ys = net.codes((1, 4, 6, 6), 1 / 16, 8, net.graph.input)
    scales = np.array([1 / 2, 1 / 4, 1 / 8, 1 / 4]).reshape(4, 1, 1, 1)
    w, ws = net.codes((4, 4, 3, 3), scales, 4)
    sums = np.einsum("nchwij,ocij->nohw", windows(xs, (3, 3)), ws)
    # The second bias is finer than the sums.
    for step in (1 / 8, 1 / 64):
        b, bs = net.codes(4, step, 6)
        c, cs = give(node("Conv", x, w, b), sums + bs[:, None, None], 1 / 4)
    m, ms = net.codes((6, 5), 1 / 64, 8)
    b, bs = net.codes(5, 2**-12, 8)
    give(node("Add", node("MatMul", y, m), b), ys @ ms + bs, 2**-7, 16)
    give(node("Relu", node("MatMul", x, m)), np.maximum(xs @ ms, 0), 1 / 32, 8)
    give(node("Add", x, y), xs + ys, 1 / 4)
    give(node("Sub", x, y), xs - ys, 1 / 8)
    give(node("Mul", x, y), xs * ys, 1 / 16, 8)
    give(y, ys, 1 / 4)
    give(node("Clip", node("Add", x, y), F(-1.25), F(2.1)), np.clip(xs + ys, -1.25, 2.1), 1 / 2)
    give(node("Max", x, y), np.maximum(xs, ys), 1 / 4)
    gains = np.array([0.375, -1.5, 0, 1])[:, None, None]
    give(node("Add", node("Mul", x, F(gains)), y), xs * gains + ys, 1 / 8)
    give(node("GlobalAveragePool", c), cs.mean((2, 3), keepdims=True), 1 / 32)
    for size in [(2, 2), (2, 3), (3, 3)]:
        give(node("AveragePool", x, kernel_shape=size), windows(xs, size).mean((4, 5)), 1 / 4)
    padded = np.pad(xs, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=np.nan)
    pool = node("AveragePool", x, kernel_shape=(3, 3), pads=[1] * 4)
    give(pool, np.nanmean(windows(padded, (3, 3)), (4, 5)), 1 / 4)
    wider = node("Resize", x, F([]), F([1, 1, 1, 2]), mode="linear")
    places = np.arange(12) / 2 - 0.25
    give(wider, np.apply_along_axis(lambda row: np.interp(places, range(6), row), 3, xs), 1 / 4)
    bits = max(4, least_bits)
    operands = node("Add", x, y), F(1 / 8), F(4 * zero), F(8), F(1 / 2), F(bits)
    net.graph.output("qonnx.custom_op.general.Trunc", *operands, rounding_mode=mode)
    steps = np.clip(np.rint((xs + ys) * 8 + 4 * zero) / 4, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    net.expected.append(F((rounded(steps, QONNX_MODES[mode]) - zero) / 2))
    return net


def formed(source):
    FormQnnOpsPass().apply(quantdialect.make_context(), module := quantdialect.load(source))
    return module


def assert_all_equal(results, expected):
    for number, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        np.testing.assert_array_equal(result, wanted, f"result {number}")


def cases(*quick):
    pairs = [(mode, zero) for mode in QONNX_MODES for zero in (0, 3)]
    marks = {pair: () if pair in quick else pytest.mark.long for pair in pairs}
    return pytest.mark.parametrize(
        ("mode", "zero"), [pytest.param(*pair, marks=marks[pair]) for pair in pairs]
    )


@cases(("ROUND", 3), ("HALF_UP", 3), ("FLOOR", 0))
def test_every_layer_is_integer_and_has_every_bit(tmp_path, mode, zero):
    net = network(mode, zero)
    module = formed(net.graph.save(tmp_path))
    assert [op.name for op in module.walk()].count("quant.qcast") == len(net.graph.feeds)
    assert_all_equal(Program(module)(*net.graph.feeds.values()), net.expected)


@cases()
def test_on_iree(tmp_path, mode, zero):
    net = network(mode, zero)
    assert_all_equal(net.graph.run(tmp_path, "iree", fuse=True), net.expected)


@pytest.mark.slow
@pytest.mark.long(target="cortex-m55 clang -O2")
@pytest.mark.parametrize("target", ["sanitized tiles", "cortex-m55 clang -O2"])
@cases(("ROUND", 3))
def test_in_c(tmp_path, mode, zero, target):
    net, build = network(mode, zero), Build(tmp_path)
    build.add(net.graph.save(tmp_path), [list(net.graph.feeds.values())])
    assert_all_equal(build.run(target)[0][0], net.expected)


def test_clang_keeps_a_shift_apart_from_a_scale_on_helium(tmp_path):
    net, build = Network("FLOOR", 0), Build(tmp_path)
    x, xs = net.codes(144, 1 / 4, 4, net.graph.input)
    y, ys = net.codes(144, 1 / 16, 8, net.graph.input)
    for scale in (1 / 4, 1 / 8):
        net.give(net.graph.node("Add", x, y), xs + ys, scale)
    build.add(net.graph.save(tmp_path), [list(net.graph.feeds.values())])
    assert_all_equal(build.run("cortex-m55 clang -O2")[0][0], net.expected)


@cases(("HALF_DOWN", 3))
def test_in_tosa(tmp_path, mode, zero):
    net = network(mode, zero, least_bits=8)
    module = formed(net.graph.save(tmp_path))
    IntegerIoPass().apply(context := quantdialect.make_context(), module)
    inputs = [
        np.int8(x * count) for x, count in zip(net.graph.feeds.values(), (4, 16), strict=True)
    ]
    scales = [type.element_type.scale for type in module.ops.first.function_type.outputs]
    expected = [values / scale + zero for values, scale in zip(net.expected, scales, strict=True)]
    ConvertQnnToTosaPass().apply(context, module)
    assert_all_equal(run_by_specification(module, inputs), expected)


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_on_every_code_and_in_tosa(mode):
    x = "tensor<256x!quant.uniform<i8:f32, 0.125:5>>"
    y = "tensor<256x!quant.uniform<i8:f32, 0.5:-3>>"
    module = quantdialect.parse(
        opt(
            f"""func.func @main(%q: {x}) -> {y} {{
              %x = quant.dcast %q : {x} to tensor<256xf32>
              %y = quant.qcast %x {{rounding = "{mode}"}} : tensor<256xf32> to {y}
              return %y : {y}
            }}""",
            "--form-qnn-ops",
        )
    )
    assert "qnn.requantize" in [op.name for op in module.walk()]
    codes = np.arange(-128, 128, dtype=np.int8)
    expected = rounded((codes - 5.0) / 4, mode) - 3
    np.testing.assert_array_equal(Program(module)(codes), expected)
    ConvertQnnToTosaPass().apply(quantdialect.make_context(), module)
    assert_all_equal(run_by_specification(module, [codes]), [expected])


@pytest.mark.parametrize("kernel", ["qonnx", "tf-fake-quant"])
def test_a_zero_point_that_swallows_fine_steps_keeps_a_directed_mode_in_floats(kernel):
    x = f"tensor<256x!quant.uniform<i8:f32, {2**-12}>>"
    y = "tensor<256x!quant.uniform<u16:f32, 1.0:40000>>"
    text = f"""func.func @main(%p: {x}, %q: {x}) -> {y} {{
      %a = quant.dcast %p : {x} to tensor<256xf32>
      %b = quant.dcast %q : {x} to tensor<256xf32>
      %x = arith.addf %a, %b : tensor<256xf32>
      %y = quant.qcast %x {{rounding = "down", kernel = "{kernel}"}} : tensor<256xf32> to {y}
      return %y : {y}
    }}"""
    codes = np.arange(-128, 128, dtype=np.int8)
    actual = Program(quantdialect.parse(opt(text, "--form-qnn-ops")))(codes, codes)
    np.testing.assert_array_equal(actual, np.floor(F(codes / 2**11) + F(40000)))


def test_a_leaky_relu_of_16_bits_keeps_its_ties(tmp_path):
    net = Network("ROUND", 3)
    x, xs = net.codes((4, 64), 1 / 16, 16, net.graph.input)
    net.give(net.graph.node("LeakyRelu", x, alpha=0.125), np.maximum(xs, xs / 8), 1 / 4, 16)
    module = formed(net.graph.save(tmp_path))
    assert [op.name for op in module.walk()].count("quant.qcast") == 1
    np.testing.assert_array_equal(Program(module)(*net.graph.feeds.values()), *net.expected)


def test_a_qdq_graph_has_the_bits_of_onnx_runtimes_floats(tmp_path):
    graph, random = QuantizedGraph(), np.random.default_rng(0)

    def pair(x, scale, zero):
        codes = graph.node("QuantizeLinear", x, F(scale), zero)
        return graph.node("DequantizeLinear", codes, F(scale), zero)

    x = pair(graph.input(F(random.normal(0, 1, (64, 4)))), 1 / 4, np.uint8(101))
    sums = graph.node("MatMul", x, pair(F(random.normal(0, 1, (4, 4))), 1 / 4, np.int8(0)))
    y = pair(sums, [1 / 2, 1 / 4, 1 / 8, 1 / 32], np.int8([1, 2, -3, 0]))
    graph.outputs += [y, pair(graph.node("Add", x, y), 1 / 2, np.uint8(77))]
    module = formed(path := graph.save(tmp_path))
    assert [op.name for op in module.walk()].count("quant.qcast") == 1
    expected = session(path.read_bytes()).run(None, graph.feeds)
    assert_all_equal(Program(module)(*graph.feeds.values()), expected)


def test_tensorflows_ties_go_up_however_fine_the_addends():
    def fake_quant(x, low, high):
        return f""" "tf.FakeQuantWithMinMaxArgs"({x}) {{min = {low} : f32, max = {high} : f32}}
                  : (tensor<256xf32>) -> tensor<256xf32>"""

    text = f"""func.func @main(%a: tensor<256xf32>, %b: tensor<256xf32>) -> tensor<256xf32> {{
      %x = {fake_quant("%a", -64.0, 63.5)}
      %y = {fake_quant("%b", -(2.0**-8), 127 * 2.0**-15)}
      %sum = arith.addf %x, %y : tensor<256xf32>
      %z = {fake_quant("%sum", -128.0, 127.0)}
      return %z : tensor<256xf32>
    }}"""
    a, b = np.arange(-128, 128) / 2, (np.arange(256) % 3 - 1) * 2.0**-15
    text = opt(text, "--form-qnn-ops")
    assert "qnn.add" in text
    actual = Program(quantdialect.parse(text))(F(a), F(b))
    np.testing.assert_array_equal(actual, rounded(a + b, "nearest_up"))


def one_layer(mode, folder):
    net = Network("ROUND", 0)
    (x, xs), (w, ws) = net.codes((16, 4), 1 / 4, 8, net.graph.input), net.codes((4, 4), 1 / 4, 8)
    net.mode = mode
    net.give(net.graph.node("MatMul", x, w), xs @ ws, 4, 8)
    return net, formed(net.graph.save(folder))


def test_the_report_sees_the_mode_of_a_formed_layer(tmp_path):
    net, module = one_layer("FLOOR", tmp_path)
    calls = [list(net.graph.feeds.values())]
    before, after = (quantdialect.report(m, calls)[0] for m in (net.graph.save(tmp_path), module))
    assert after.output_snr_db == before.output_snr_db


@pytest.mark.parametrize("file", ["model.onnx", "model.tflite"])
def test_an_export_refuses_a_directed_mode(tmp_path, file):
    cause, path = "it rounds down, and the runtime rounds to nearest", tmp_path / f"new_{file}"
    with pytest.raises(QuantError, match=cause):
        quantdialect.compile_model(one_layer("FLOOR", tmp_path)[1], path)
    with pytest.warns(QuantWarning, match=cause):
        quantdialect.compile_model(one_layer("FLOOR", tmp_path)[1], path, approximate=True)


def test_an_export_says_that_it_takes_the_runtimes_ties(tmp_path):
    net, module = one_layer("ROUND", tmp_path)
    with pytest.warns(QuantWarning, match="get the arithmetic of onnxruntime"):
        quantdialect.compile_model(module, path := tmp_path / "plain.onnx")
    assert_all_equal(session(path.read_bytes()).run(None, net.graph.feeds), net.expected)
