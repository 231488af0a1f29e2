"""`--runtime xnnpack` against a live default LiteRT interpreter, with values aimed at ties."""

import itertools
import zlib

import numpy as np
import pytest
from c_support import Build, assert_same_values
from tflite_cases import FAMILIES, Cases
from tflite_models import Tensor, constant, pack

import quantdialect
from quantdialect.passes import ConvertQnnToChannelsLastPass

from effort import ROUNDS
from support import DATA

import_model = pytest.importorskip("quantdialect.frontends.tflite").import_model

F = np.float32
BYTES = (np.int8, np.uint8)
LAYERS = ("FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV")
LACKING = {np.int8: (), np.uint8: ("batch_matmul",), np.int16: ("hard_swish", "relu_n1_to_1")}


def imported(model):
    return import_model(pack(model.tables()), runtime="xnnpack")


def compare(model, results):
    makers = {tensor: op for op in model.ops for tensor in op[2]}
    for tensor, got, expected in zip(model.outputs, results, model.run_on("xnnpack"), strict=True):
        kind, _, _, options = makers[tensor]
        assert_same_values(got, expected, f"{kind} {options}")


def check(model, engine="numpy"):
    program = quantdialect.Program(imported(model), runtime="xnnpack", engine=engine)
    compare(model, program.run(model.arguments))


@pytest.mark.slow
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("dtype", LACKING)
def test_random_operators(dtype):
    for seed, (name, add) in itertools.product(range(ROUNDS), FAMILIES.items()):
        if name not in LACKING[dtype]:
            model = Cases(zlib.crc32(f"{name} {seed}".encode()), dtype)
            for _ in range(2):
                add(model)
            for *_, options in model.ops if (name, dtype) == ("leaky_relu", np.int16) else ():
                options["alpha"] = abs(options["alpha"])
            check(model)


def sums_beside_ties(m, sx, sw, sy):
    """Gives a sum for each channel, and how many of them each rival formula rounds otherwise."""
    places = np.arange(-100, 100)[:, None, None] + 0.5
    sums = np.rint(places * sy / (np.float64(sx) * sw)) + np.arange(-3, 4)[:, None]
    sums = sums.reshape(-1, sw.size)
    right = np.rint(F(sums) * (sx * sw / sy))
    wide = np.float64(sx) * sw / sy
    rivals = [sums * wide, F(sums) * F(wide), F(sums) * (sx * (sw / sy)), F(sums) * (sx * sw) / sy]
    parts = np.stack([np.rint(rival) != right for rival in rivals])
    channels = np.arange(sw.size)
    rows = (parts[channels % len(rivals), :, channels] * m.rng.uniform(1, 2, sums.T.shape)).argmax(
        1
    )
    return sums[rows, channels], parts[:, rows, channels].sum(1)


def layers_at_ties(m, kinds=LAYERS, channels=24):
    """The input is zero, so that each sum is its bias."""
    middle = int(m.every_code()[128])
    for kind in kinds:
        is_flat, misses = kind == "FULLY_CONNECTED", [0]
        while not all(misses):
            sx, sy = F(m.rng.uniform(0.01, 0.1, 2))
            scales = F(m.rng.uniform(1e-5, 1e-4, channels if m.dtype == np.int8 else 1))
            sums, misses = sums_beside_ties(m, sx, np.resize(scales, channels), sy)
        shape, axis = ([1, 1, 1, channels], 3) if "DEPTH" in kind else ([channels, 1, 1, 1], 0)
        axis *= scales.size > 1
        x = m.input(np.full([1, 1] if is_flat else [1] * 4, middle, m.dtype), sx, middle)
        weights = constant(m.values(shape[:2] if is_flat else shape), m.dtype, scales, middle, axis)
        y = m.result([*x.shape[:-1], channels], sy, middle + 3)
        inputs = [constant(y.shape), weights, x] if "TRANS" in kind else [x, weights]
        options = {} if is_flat else {"strideH": 1, "strideW": 1}
        options |= {"depthMultiplier": channels} if "DEPTH" in kind else {}
        m.op(kind, [*inputs, constant(sums, np.int32, sx * scales)], y, **options)


def near(m, simple):
    """A scale at which ties are common, moved by an f32's last bits."""
    return F(simple * (1 + m.rng.integers(-2, 3) * 2.0**-23))


def products_at_ties(m):
    """Decimal scales put many results within a rounding error of a tie."""
    codes, middle = m.every_code(), int(m.every_code()[128])
    a, b = m.input(codes[:, None], near(m, 0.1), middle), m.input(codes[None], 0.03, middle)
    m.op("MUL", [a, b], m.result([256, 256], near(m, 0.3), middle + 1))
    m.op("MUL", [a, a], m.result(a.shape, near(m, 0.08), int(codes[1])))
    if m.dtype == np.int8:
        m.op("BATCH_MATMUL", [a, b], m.result([256, 256], near(m, 0.3), 1))
    x = m.random([200, 6], near(m, 0.1), middle + 7)
    m.op("MEAN", [x, constant([1])], m.result([200], near(m, 0.1), middle - 2))
    m.op("SUM", [x, constant([1])], m.result([200], near(m, 0.6), middle - 2))


def floats_at_ties(m):
    for dtype, shape in [(m.dtype, [405]), (np.int16, [8, 9]), (np.int16, [5, 3]), (np.int16, [7])]:
        for scale in (F(m.rng.uniform(0.01, 0.1)), F(0.25)):
            halves = F((m.rng.integers(-100, 100, shape) + 0.5) * np.float64(scale))
            y = Tensor(shape, dtype, scale, 0 if dtype == np.int16 else int(m.every_code()[129]))
            m.op("QUANTIZE", [m.input(halves)], y)


def bounds_at_ties(m):
    """Whether a maximum is delegated depends on its stride."""
    codes = m.every_code().reshape(1, 16, 16, 1)
    for steps, zero_point in [(24.5, int(codes.min())), (37.5, int(codes.min()) + 1)]:
        x, relu6 = m.input(codes, 6 / steps, zero_point), {"fusedActivationFunction": 3}
        m.op("ADD", [x, x], m.moved(x.shape, x), **relu6)
        m.op("RELU6", [x], m.moved(x.shape, x))
        for size, stride in [(2, 2), (1, 1), (1, 2)]:
            window = {"filterHeight": size, "filterWidth": size, "strideH": stride}
            y = m.moved([1, 16 // stride, 16 // stride, 1], x)
            m.op("MAX_POOL_2D", [x], y, strideW=stride, **window, **relu6)


def vectors_and_their_rest(m):
    """LiteRT's optimized kernels round ties one way in whole vectors, and another after them."""
    other, top = BYTES[m.dtype == np.int8], int(m.every_code()[-1])
    for shape in ([3, 9], [32], [15]):
        x = m.input(np.resize(top - 2 - 4 * np.arange(40), shape).astype(m.dtype), 0.25, top)
        m.op("QUANTIZE", [x], Tensor(shape, other, 1.0, 100))
    x = m.input(np.full([19], top - 128, m.dtype), 2**-9, top)
    m.op("QUANTIZE", [x], m.result([19], 0.5, top))
    middle = top - 127
    x = m.input((m.rng.integers(-4, 5, [1, 3, 3, 2]) + middle).astype(m.dtype), 0.5, middle)
    weights = constant(m.rng.integers(-4, 5, [11, 2, 2, 2]) + middle, m.dtype, 0.5, middle)
    y = m.result([1, 6, 6, 11], 1.0, middle)
    m.op("TRANSPOSE_CONV", [m.input(np.int32(y.shape)), weights, x], y, strideH=2, strideW=2)


def edges_of_delegation(m):
    codes = m.every_code()
    low, middle, top = map(int, codes[[0, 128, -1]])
    for shift in (0, 1):
        edge = 1 - shift * 2.0**-20
        a, b = m.input(codes[:, None], 2**-10 * edge, low), m.input(codes, 0.5, middle)
        for kind in ("ADD", "SUB"):
            m.op(kind, [a, b], m.result([256, 256], 1.0, middle))
        m.op("MUL", [a, m.input(codes, 2**-6, top)], m.result([256, 256], 1.0, middle))
        for ratio in (2**-8 * edge, 128 / edge):
            x = m.input(codes, ratio, top - 9)
            m.op("QUANTIZE", [x], m.result([256], 1.0, middle))
        x = m.input(codes, 0.3, middle)
        for alpha in (2**-8 / 0.3 * (1.01 - 0.02 * shift), 0.0):
            m.op("LEAKY_RELU", [x], m.result([256], 1.0, middle), alpha=alpha)


def long_softmax(m):
    """Many rows, since the reference kernel differs in only a few values of a million."""
    x = m.random([3000, 100], 0.11, 0)
    m.op("SOFTMAX", [x], m.result(x.shape, 1 / 256, int(m.every_code()[0])), beta=1.0)


AIMED = [
    layers_at_ties,
    products_at_ties,
    floats_at_ties,
    bounds_at_ties,
    vectors_and_their_rest,
    edges_of_delegation,
    long_softmax,
]


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("add", AIMED)
def test_aimed_values(add, dtype):
    for seed in range(ROUNDS):
        add(model := Cases(seed, dtype))
        check(model)
        if seed == 0 and add is not long_softmax:
            pairs = zip(model.run_on("xnnpack"), model.run_on("litert"), strict=True)
            assert any((ours != reference).any() for ours, reference in pairs)


def test_wide_kernels_that_are_not_the_references():
    model = Cases(0, np.int16)
    for kind, scale in itertools.product(("LOGISTIC", "TANH"), (2**-12, 2**-11, 2**-10)):
        x = model.input(model.every_code()[:-3], scale, 0)
        model.op(kind, [x], model.result(x.shape, 2**-15, 0))
    for _ in range(4):
        FAMILIES["transpose_conv"](model, bias_type=np.int32)
    check(model)


@pytest.mark.parametrize("dtype", LACKING)
def test_layers_that_are_not_delegated(dtype):
    """Their weights are inputs. Small factors would hide which way the second tie goes."""
    for seed in range(ROUNDS):
        model = Cases(seed, dtype)
        for family in ("conv", "fully_connected") * 3:
            FAMILIES[family](model, bias_type=np.int32)
            _, (x, weights, _), (y,), _ = model.ops[-1]
            model.feeds[x] = (model.feeds[x] % 5 + np.clip(x.zero_point, -120, 120)).astype(dtype)
            y.scale = x.scale * np.max(weights.scale) * 3
            model.feeds[weights], weights.data = weights.data, None
        check(model)


def test_four_bit_weights():
    model = Cases(0, np.int8)
    for scales in (0.01, np.linspace(0.01, 0.02, 6)):
        x, codes = model.random([9, 10]), model.values([6, 10]) >> 4
        weights = constant(codes, np.int8, scales, is_int4=True)
        model.op("FULLY_CONNECTED", [x, weights, model.bias(x, weights, 6)], model.result([9, 6]))
    for family in ("conv", "fully_connected") * 2:
        FAMILIES[family](model)
        _, (x, weights, _), _, _ = model.ops[-1]
        weights.data, weights.is_int4, weights.zero_point = weights.data >> 4, True, 0
    check(model)


def test_a_pruned_channel():
    model = Cases(0, np.int8)
    x, scales = model.random([1, 30, 30, 2], 0.5, 0), [0, 1e-20, 0.25]
    inputs = [
        x,
        constant(np.ones([3, 1, 1, 2]), np.int8, scales),
        constant([5] * 3, np.int32, scales),
    ]
    model.op("CONV_2D", inputs, model.result([1, 30, 30, 3], 0.5, 0), strideH=1, strideW=1)
    check(model)


def one_of_each_lowering():
    model = Cases(0, np.int8)
    layers_at_ties(model, ("FULLY_CONNECTED", "DEPTHWISE_CONV_2D"))
    for add in (products_at_ties, vectors_and_their_rest):
        add(model)
    for name in ("add", "softmax", "resize_bilinear", "leaky_relu"):
        FAMILIES[name](model)
    for dtype, size in [(np.int8, 40), (np.int16, 13)]:
        halves = F((np.arange(size) - 6.5) * 0.037)
        model.op("QUANTIZE", [model.input(halves)], Tensor([size], dtype, 0.037))
    return model


@pytest.mark.long
def test_the_same_on_iree():
    pytest.importorskip("iree.compiler")
    check(one_of_each_lowering(), "iree")


def test_the_float_steps_on_iree():
    pytest.importorskip("iree.compiler")
    layers_at_ties(model := Cases(0, np.int8), ["CONV_2D"])
    FAMILIES["softmax"](model)
    check(model, "iree")


def test_the_same_in_c(tmp_path):
    model, build = one_of_each_lowering(), Build(tmp_path)
    build.add(imported(model), [model.arguments], runtime="xnnpack")
    compare(model, build.run()[0][0])


def test_channels_last_keeps_the_places_that_rounding_goes_by():
    codes, unsigned, wide = (
        f"tensor<1x3x3x3x!quant.uniform<{grid}>>"
        for grid in ("i8:f32, 0.25", "u8:f32, 1.0:128", "i16:f32, 0.5")
    )
    module = quantdialect.parse(f"""func.func @main(%x: {codes}) -> ({unsigned}, {wide}) {{
      %0 = qnn.max_pool %x {{layout = "NCHW", window = array<i64: 1, 1>}} : ({codes}) -> {codes}
      %1 = qnn.requantize %0 {{runtime = "xnnpack"}} : ({codes}) -> {unsigned}
      %2 = quant.dcast %0 : {codes} to tensor<1x3x3x3xf32>
      %3 = quant.qcast %2 {{kernel = "reciprocal-in-eights"}} : tensor<1x3x3x3xf32> to {wide}
      return %1, %3 : {unsigned}, {wide}
    }}""")
    inputs = [[np.full([1, 3, 3, 3], tie, np.int8)] for tie in (-2, 1)]
    before = [*map(quantdialect.Program(module).run, inputs)]
    assert min(np.ptp(before[0][0]), np.ptp(before[1][1])) == 1
    ConvertQnnToChannelsLastPass().apply(quantdialect.make_context(), module)
    assert "NCHW" not in quantdialect.print_module(module)
    np.testing.assert_equal([*map(quantdialect.Program(module).run, inputs)], before)


def test_rounding_by_place_needs_a_static_shape():
    real, codes = "tensor<?x3xf32>", "tensor<?x3x!quant.uniform<i16:f32, 0.5>>"
    module = quantdialect.parse(f"""func.func @main(%x: {real}) -> {codes} {{
      %0 = quant.qcast %x : {real} to {codes}
      return %0 : {codes}
    }}""")
    with pytest.raises(quantdialect.QuantError, match=r"needs a static shape.*--approximate"):
        quantdialect.Program(module, runtime="xnnpack")


def test_a_recorded_model_and_its_saved_ir():
    recorded = np.load(DATA / "tflite/mlp_int8.npz")
    module = quantdialect.load(DATA / "tflite/mlp_int8.tflite", runtime="xnnpack")
    program = quantdialect.Program(quantdialect.parse(quantdialect.print_module(module)))
    np.testing.assert_array_equal([*map(program, recorded["inputs"])], recorded["xnnpack"])
