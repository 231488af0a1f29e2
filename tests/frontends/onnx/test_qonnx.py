"""QONNX's ops, against the formulas of its specification in NumPy."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from quantized_graphs import QuantizedGraph, session

import quantdialect
from quantdialect import Program, QuantError
from quantdialect.passes import FormQnnOpsPass

QONNX = "qonnx.custom_op.general."
F = np.float32

ROUNDINGS = {
    "ROUND": np.rint,
    "CEIL": np.ceil,
    "FLOOR": np.floor,
    "UP": lambda t: np.copysign(np.ceil(abs(t)), t),
    "DOWN": np.trunc,
    "ROUND_TO_ZERO": np.trunc,
    "HALF_UP": lambda t: F(np.copysign(np.floor(abs(np.float64(t)) + 0.5), t)),
    "HALF_DOWN": lambda t: F(np.copysign(np.ceil(abs(np.float64(t)) - 0.5), t)),
}


def clamped(steps, bits, signed, narrow):
    count = 2 ** np.float64(bits - signed)
    low, high = (narrow - count, count - 1) if signed else (0, count - 1 - narrow)
    return np.clip(steps, F(low), F(high))


def quant(x, scale, zero, bits, signed=1, narrow=0, rounding_mode="ROUND"):
    steps = x / scale + zero
    codes = ROUNDINGS[rounding_mode.upper()](clamped(steps, bits, signed, narrow))
    return (
        np.where((bits == 1) & bool(signed), np.where(steps >= 0, F(1), F(-1)), codes) - zero
    ) * scale


def samples():
    """Ties, their neighbours, and values beyond any range."""
    ties = np.arange(-40, 41, dtype=F) / 8
    near = [np.nextafter(ties, F(way)) for way in (-9, 9)]
    extremes = F([-np.inf, -1e12, -300.3, 300.3, 1e12, np.inf, 5e6, -5e6, 0.1])
    values = np.concatenate([ties, *near, extremes])
    return np.where(np.abs(values) < 1e-30, F(0), values).reshape(2, 3, -1)


def check(graph, expected, folder, engine="numpy", **settings):
    results = graph.run(folder, engine, **settings)
    for name, actual, wanted in zip(graph.outputs, results, expected, strict=True):
        np.testing.assert_array_equal(actual, wanted, name, strict=True)


def names(module):
    return [op.name for op in module.walk()]


@pytest.mark.parametrize("fuse", [False, True])
@pytest.mark.parametrize("is_weights", [False, True])
def test_every_rounding_mode_rounds_after_adding_the_zero_point(tmp_path, is_weights, fuse):
    graph, expected, x = QuantizedGraph(), [], samples()
    given = x if is_weights else graph.input(x)
    for mode, zero in itertools.product([*ROUNDINGS, "half_up"], [0, 3]):
        graph.output(QONNX + "Quant", given, F(0.25), F(zero), F(5), rounding_mode=mode)
        expected.append(quant(x, F(0.25), F(zero), 5, rounding_mode=mode))
    assert names(quantdialect.load(graph.save(tmp_path))).count("quant.qcast") == len(expected)
    check(graph, expected, tmp_path, fuse=fuse)


@pytest.mark.long(engine="iree")
def test_every_width_and_range(tmp_path, engine):
    graph, expected, x = QuantizedGraph(), [], samples()
    given = graph.input(x)
    for bits, signed, narrow in itertools.product([1, 2, 3, 8, 13, 32, 40], [0, 1], [0, 1]):
        options = {"signed": signed, "narrow": narrow}
        graph.output(QONNX + "IntQuant", given, F(0.1), F(0), np.int32(bits), **options)
        expected.append(quant(x, F(0.1), F(0), bits, **options))
    check(graph, expected, tmp_path, engine)


@pytest.mark.long(engine="iree")
def test_parameters_along_any_axes_or_at_run_time(tmp_path, engine):
    graph, expected, x = QuantizedGraph(), [], samples()
    given, rows = graph.input(x), F([[0.1], [0.25], [0.7]])
    typed = [
        (rows, F(0), F(4)),
        (F([0.25]), F([[[1]], [[-2]]]), F([4])),
        (rows * F([[[1]], [[3]]]), F(1), F(3)),
        (rows, F(1), F(1)),
    ]
    untyped = [(rows, F(0.3), F(4)), (-rows, F(0), F(4)), (rows, F(0), F([[1], [2], [6]]))]
    for parameters in typed + untyped:
        graph.output("onnx.brevitas.Quant", given, *parameters)
        expected.append(quant(x, *parameters))
    graph.output("finn.custom_op.general.Quant", given, *map(graph.input, typed[0]), signed=0)
    expected.append(quant(x, *typed[0], signed=0))
    assert names(quantdialect.load(graph.save(tmp_path))).count("quant.dcast") == len(typed)
    check(graph, expected, tmp_path, engine)


def test_bipolar_quant_and_trunc(tmp_path):
    graph, expected, x = QuantizedGraph(), [], samples()
    given, rows = graph.input(x), F([[0.1], [0.25], [0.7]])
    for source, scale in [(given, rows), (x, rows), (given, graph.input(rows))]:
        graph.output(QONNX + "BipolarQuant", source, scale)
        expected.append(np.where(x >= 0, rows, -rows))
    for mode, zero in itertools.product(["FLOOR", "CEIL", "ROUND"], F([0, 3, 8])):
        scale, rounding = F(0.05), ROUNDINGS[mode]
        quarters = np.rint(x / scale + zero) / 4
        graph.output(QONNX + "Trunc", given, scale, zero, F(8), F(6), rounding_mode=mode)
        expected.append((rounding(quarters) - zero) * scale)
        operands = given, scale, zero, F(8), F(0.21), F(3)
        graph.output(QONNX + "Trunc", *operands, rounding_mode=mode, signed=0, narrow=1)
        expected.append((rounding(clamped(quarters, 3, 0, 1)) - zero / 4) * F(0.21))
    check(graph, expected, tmp_path)


def test_float_quant(tmp_path):
    graph, expected, x = QuantizedGraph(), [], samples()
    given, rows = graph.input(x), F([[0.1], [0.25], [0.7]])
    for dtype, *layout, limit in [
        (ml_dtypes.float8_e4m3fn, 4, 3, 7, 448),
        (ml_dtypes.float8_e5m2, 5, 2, 15, 57344),
        (ml_dtypes.float4_e2m1fn, 2, 1, 1, 6),
    ]:
        graph.output(QONNX + "FloatQuant", given, rows, *map(F, layout), F(limit), has_nan=1)
        expected.append(F(np.clip(x / rows, -limit, limit).astype(dtype)) * rows)
    check(graph, expected, tmp_path)
    graph.output(QONNX + "FloatQuant", given, rows, *F([3, 2, 3, 28]))
    with pytest.raises(QuantError, match="its format must be constant, and one of f8E4M3FN"):
        graph.run(tmp_path)


@pytest.mark.parametrize(
    ("weight_bits", "bits", "zero", "mode"),
    [(4, 4, 0, "ROUND"), (3, 5, 3, "HALF_UP"), (2, 2, 0, "FLOOR"), (1, 1, 0, "ROUND")],
)
def test_layers_become_integer(tmp_path, weight_bits, bits, zero, mode):
    graph, random = QuantizedGraph(), np.random.default_rng(0)

    def both(name, values, *parameters, **options):
        parameters = list(map(F, parameters))
        node = graph.node(QONNX + "Quant", name, *parameters, **options)
        return node, quant(values, *parameters, **options)

    x = F(random.normal(0, 1, (64, 12)))
    name, x = both(graph.input(x), x, step := 0.031, 0, 8)
    for layer in range(2):
        w, b = F(random.normal(0, 0.3, (12, 12))), F(random.normal(0, 0.3, 12))
        scales = F(random.uniform(0.5, 1, (12, 1)) / 2**weight_bits)
        w_name, w = both(w, w, scales, 0, weight_bits, narrow=1)
        b_name, b = both(b, b, scales.ravel() * F(step), 0, 32) if layer else (b, b)
        sums = graph.node("Relu", graph.node("Gemm", name, w_name, b_name, transB=1))
        step = 2.937 / 2**bits
        name, x = both(
            sums, np.maximum(x @ w.T + b, 0), step, zero, bits, signed=0, rounding_mode=mode
        )
    graph.outputs.append(name)
    module = quantdialect.load(graph.save(tmp_path))
    FormQnnOpsPass().apply(quantdialect.make_context(), module)
    assert names(module).count("qnn.matmul") == 2
    # These scales are no powers of two, so a directed mode is applied to floats.
    assert names(module).count("quant.qcast") == (3 if mode == "FLOOR" else 1)
    np.testing.assert_array_equal(Program(module)(*graph.feeds.values()), x)


def test_an_eight_bit_layer_is_exported_to_onnx_runtime(tmp_path):
    graph, random = QuantizedGraph(), np.random.default_rng(0)
    x, w = F(random.normal(0, 1, (8, 6))), F(random.normal(0, 0.3, (6, 4)))
    grids = [F([0.031, 0, 8]), F([0.007, 0, 8]), F([0.029, 0, 8])]
    factors = (
        graph.node(QONNX + "Quant", graph.input(x), *grids[0]),
        graph.node(QONNX + "Quant", w, *grids[1]),
    )
    graph.output(QONNX + "Quant", graph.node("MatMul", *factors), *grids[2])
    quantdialect.compile_model(graph.save(tmp_path), plain := tmp_path / "plain.onnx")
    (actual,) = session(plain.read_bytes()).run(None, graph.feeds)
    np.testing.assert_array_equal(
        actual, quant(quant(x, *grids[0]) @ quant(w, *grids[1]), *grids[2])
    )


@pytest.mark.parametrize(
    ("operands", "options", "message"),
    [
        ((F(1), F(0), F(2.5)), {}, "its bit width must be a positive whole number"),
        ((F(1), F(0), F(0)), {}, "its bit width must be a positive whole number"),
        ((F(1), F(0), F(4)), {"rounding_mode": "DITHER"}, "'DITHER' is none of ROUND"),
        ((F([1, 2]), F(0), F(4)), {}, "broadcast"),
        ((F(1), F(0)), {}, "it cannot take 3 inputs"),
        ((F(1), F(0), F(4)), {"axis": 1}, "no attribute 'axis'"),
    ],
)
def test_a_bad_node_is_refused(tmp_path, operands, options, message):
    graph = QuantizedGraph()
    graph.output(QONNX + "Quant", graph.input(samples()), *operands, **options)
    with pytest.raises(QuantError, match=message):
        quantdialect.load(graph.save(tmp_path))
