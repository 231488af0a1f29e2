"""Each other operator has the bits of a live default LiteRT interpreter, or is refused."""

import zlib

import numpy as np
import pytest
import tflite_cases
from tflite_arithmetic_cases import FAMILIES, KERNELS, Numbers
from tflite_cases import Cases
from tflite_models import Tensor, constant, pack, run_on
from tflite_moves import MOVES, assert_results, composite, outcomes
from tflite_recurrent_cases import Recurrent

import quantdialect
from quantdialect.semantics.runtimes import xnnpack

from effort import ROUNDS


def check(model, tables=None):
    tables = tables or model.tables()
    expected = run_on("xnnpack", pack(tables), model.arguments)
    assert_results(*outcomes(tables, [model.arguments], "xnnpack"), expected)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KERNELS)
def test_functions_reductions_and_logic(kind):
    for seed in range(ROUNDS):
        model = Numbers(zlib.crc32(f"{kind} {seed}".encode()), 2**14)
        for type in ("int8", "uint8", "int16"):
            if type in KERNELS[kind][1]:
                model.use(type)
                FAMILIES[kind](model, kind)
        if model.ops:
            check(model)


@pytest.mark.long
@pytest.mark.parametrize("kind", KERNELS)
def test_the_same_of_floats_and_plain_integers(kind):
    model = Numbers(zlib.crc32(kind.encode()), 2**10)
    for type in KERNELS[kind][1]:
        # The interpreter fails on a SUM, REDUCE_MAX or REDUCE_MIN of booleans.
        if type != "bool" or kind not in ("SUM", "REDUCE_MAX", "REDUCE_MIN"):
            model.use(type)
            FAMILIES[kind](model, kind)
    expected = model.run_on("xnnpack")
    assert_results(*outcomes(model.tables(), [model.arguments], "xnnpack"), expected, 1e-5)


@pytest.mark.parametrize("engine", ["numpy", "c", pytest.param("iree", marks=pytest.mark.long)])
def test_a_log_softmax_of_many_rows(engine):
    """A scale of 3/32 puts a row with one large code on ties."""
    model = Cases(0, np.int8)
    for dtype, scale in [(np.int8, 3 / 32), (np.int8, 0.0137), (np.uint8, 0.21), (np.int8, 0.1)]:
        x = model.input(model.values([2000 * ROUNDS, 4], dtype), scale, 5)
        model.op("LOG_SOFTMAX", [x], Tensor(x.shape, dtype, 1 / 16, np.iinfo(dtype).max))
    (results,) = outcomes(model.tables(), [model.arguments], "xnnpack", engine)
    assert_results(results, model.run_on("xnnpack"))


def test_remainders_of_codes_and_infinite_extrema():
    model = Cases(0, np.int8)
    for dtype in (np.int8, np.int16):
        operands = [model.input(dtype(v), 0.5, 0) for v in ([-7, 7, 100], [3, -4, 9])]
        model.op("FLOOR_MOD", operands, Tensor([3], dtype, 0.5, 0))
    rows = model.input(np.float32([[-np.inf] * 3, [np.inf] * 3, [1, 2, 3]]))
    for kind in ("REDUCE_MAX", "REDUCE_MIN"):
        model.op(kind, [rows, constant([1])], Tensor([3], np.float32))
    check(model)


@pytest.mark.slow
def test_moves():
    for seed in range(ROUNDS):
        model = Cases(seed, np.int8)
        for kind, add in MOVES.items():
            if kind != "ZEROS_LIKE":
                add(model)
        check(model)


@pytest.mark.slow
def test_recurrent_layers():
    for seed in range(ROUNDS):
        model = Recurrent(seed, np.int8)
        model.lstm()
        model.svdf()
        calls = model.calls(5)
        streams = outcomes(model.tables(), calls, "xnnpack"), model.stream_on("xnnpack", calls)
        for got, expected in zip(*streams, strict=True):
            assert_results(got, expected)


def test_a_softmax_reads_its_results_scale():
    model = Cases(0, np.int8)
    for dtype, result, *grid in [
        (np.int8, np.int8, 1.0009 / 256, -128),
        (np.int8, np.int16, 1 / 65535, -32768),
        (np.int8, np.int16, 1e-4, 0),
        (np.uint8, np.uint8, 0.005, 9),
    ]:
        x = model.input(model.values([300, 3], dtype), 0.02, 5)
        model.op("SOFTMAX", [x], Tensor(x.shape, result, *grid), beta=1.0)
    check(model)


def test_quantizers_with_a_scale_for_each_channel():
    model, scales = Cases(0, np.int8), np.float32([0.01, 0.1, 0.03])
    halves = model.input(np.float32(np.arange(-50, 50)[:, None] + 0.5) * scales)
    codes = model.op("QUANTIZE", [halves], Tensor([100, 3], np.int8, scales, [1, 2, 3], 1))
    model.op("DEQUANTIZE", [codes], Tensor([100, 3], np.float32))
    check(model)


def test_a_composites_layers_are_delegated():
    outer, body = Cases(0, np.int8), Cases(1, np.int8)
    body.op("QUANTIZE", [body.random([256], 0.013, 0)], body.result([256], 0.1, 0))
    x = outer.input(outer.every_code(), 0.013, 0)
    outer.op("STABLEHLO_COMPOSITE", [x], outer.result([256], 0.1, 0), body=1)
    check(outer, composite(outer, body))


def dense(m, scale):
    x, weights = m.random([2, 4]), constant(m.values([3, 4], np.int8), np.int8, scale)
    m.op("FULLY_CONNECTED", [x, weights, None], m.moved([2, 3], x))


def depthwise_of_inputs(m):
    tflite_cases.depthwise_conv(m)
    weights = m.ops[0][1][1]
    m.feeds[weights], weights.data = weights.data, None


def elementwise(m, kind, *scales, grid=(1.0, 0), **options):
    m.op(kind, [m.random([4], scale, 0) for scale in scales], m.result([4], *grid), **options)


def late_axes(m):
    m.op("MEAN", [m.random([2, 3]), m.input(np.int32([1]))], m.result([2]))


REFUSED = [
    (np.int8, lambda m: dense(m, 257), "fails on a layer"),
    (np.float32, lambda m: dense(m, 0.01), "hybrid FULLY_CONNECTED"),
    (np.int8, depthwise_of_inputs, "DEPTHWISE_CONV_2D whose parameters"),
    (np.int8, late_axes, "MEAN whose parameters"),
    (np.int8, lambda m: elementwise(m, "ADD", 300, 1), "ADD of such different scales"),
    (np.int8, lambda m: elementwise(m, "MUL", 16, 16), "MUL that scales"),
    (np.int16, lambda m: elementwise(m, "LEAKY_RELU", 1, alpha=-1), "negative slope"),
]


@pytest.mark.parametrize(("dtype", "add", "cause"), REFUSED, ids=[case[2] for case in REFUSED])
def test_what_is_not_reproduced_is_refused(dtype, add, cause, tmp_path):
    add(model := Cases(0, dtype))
    model.outputs[0].name = "culprit"
    path = model.save(tmp_path / "m.tflite")
    with pytest.raises(quantdialect.QuantError, match=f"culprit.*{cause}.*--approximate"):
        quantdialect.Program(path, runtime="xnnpack")
    with pytest.warns(quantdialect.QuantWarning, match=f"only approximates xnnpack.*{cause}"):
        quantdialect.Program(path, runtime="xnnpack", approximate=True).run(model.arguments)


def test_an_operator_that_was_not_compared_is_not_taken_from_litert(monkeypatch):
    monkeypatch.setattr(xnnpack, "_COMPARED", xnnpack._COMPARED - {"PRELU"})
    tflite_cases.prelu(model := Cases(0, np.int8))
    with pytest.raises(quantdialect.QuantError, match="its PRELU kernel is not reproduced"):
        check(model)
