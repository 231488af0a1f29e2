"""Random one-op models, against TFLite Micro and LiteRT themselves."""

import re
import warnings
import zlib
from functools import partial

import numpy as np
import pytest
import tflite_cases
from tflite_cases import Cases
from tflite_models import Tensor, constant, pack

import quantdialect

from effort import ROUNDS
from support import opt

import_model = pytest.importorskip("quantdialect.frontends.tflite").import_model

MICRO, LITERT = RUNTIMES = ("tflite-micro", "litert")

LAYERS = ("conv", "depthwise_conv", "transpose_conv", "fully_connected", "batch_matmul")
FAMILIES = tflite_cases.FAMILIES
HYBRID = {f"hybrid_{name}": partial(FAMILIES[name], is_hybrid=True) for name in LAYERS}
NARROW_BIAS = {
    f"{name}_i32_bias": partial(FAMILIES[name], bias_type=np.int32)
    for name in ("conv", "transpose_conv", "fully_connected")
}


def without(*names):
    return {name: add for name, add in FAMILIES.items() if name not in names}


FORMS = {
    "int8": FAMILIES,
    "int16": without("hard_swish", "relu_n1_to_1") | NARROW_BIAS,
    "uint8": without("batch_matmul"),
    "int32": {"quantize": FAMILIES["quantize"]},
    "float32": without("dequantize") | HYBRID,
}


def micro_has(form, family):
    if form == "uint8":
        return family in ("quantize", "dequantize")
    lacking = {("int16", "resize_bilinear"), ("int16", "transpose_conv_i32_bias")}
    return not (
        family in ("tile", "masked_slice", "relu_n1_to_1", *HYBRID) or (form, family) in lacking
    )


def cases(form, families, count, seed):
    model = Cases(zlib.crc32(f"{form} {list(families)} {seed}".encode()), np.dtype(form).type)
    for family in families:
        for _ in range(count):
            FORMS[form][family](model)
    return model


def check(model, runtime, engine="numpy", oracle=None):
    program = quantdialect.Program(
        import_model(pack(model.tables()), runtime=runtime), engine=engine
    )
    makers = {tensor: op for op in model.ops for tensor in op[2]}
    results = zip(program.run(model.arguments), model.run_on(oracle or runtime), strict=True)
    for tensor, (got, expected) in zip(model.outputs, results, strict=True):
        kind, _, _, options = makers[tensor]
        compare = np.testing.assert_array_equal
        if got.dtype == np.float32 and kind != "DEQUANTIZE":
            compare = partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-5)
        compare(got, expected, err_msg=f"{kind} {options}", strict=True)


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize(
    ("form", "family"), [(form, family) for form in FORMS for family in FORMS[form]]
)
def test_each_op_gives_each_runtimes_bits(form, family):
    for seed in range(ROUNDS):
        model = cases(form, [family], 2 if form in ("uint8", "float32") else 4, seed)
        check(model, LITERT)
        if micro_has(form, family):
            check(model, MICRO)


@pytest.mark.parametrize(
    ("form", "runtime"),
    [("int8", MICRO), ("int16", MICRO), ("int32", MICRO), *((form, LITERT) for form in FORMS)],
)
def test_the_same_on_iree(form, runtime):
    pytest.importorskip("iree.compiler")
    families = [name for name in FORMS[form] if runtime == LITERT or micro_has(form, name)]
    if runtime == LITERT and ROUNDS == 1:
        # The others lower as they do for TFLite Micro, or for int8.
        own = ("fully_connected", "logistic", "softmax", "resize_bilinear", "average_pool")
        is_new = [
            name in own or (form != "uint8" and not micro_has(form, name)) for name in families
        ]
        families = [name for name, new in zip(families, is_new, strict=True) if new] or families
    for seed in range(ROUNDS):
        check(cases(form, families, 1, seed), runtime, "iree")


@pytest.mark.parametrize(
    ("form", "family"),
    [
        (form, family)
        for form in FORMS
        for family in FORMS[form]
        if not micro_has(form, family)
        and (form != "uint8" or family in ("conv", "fully_connected", "softmax", "logistic"))
    ],
)
def test_a_kernel_that_micro_lacks_is_literts_and_says_so(form, family, tmp_path):
    with pytest.warns(quantdialect.QuantWarning, match="TFLite Micro has no .*LiteRT's is used"):
        check(model := cases(form, [family], 1, "borrowed"), None, oracle=LITERT)
    with pytest.raises(quantdialect.QuantError, match="TFLite Micro has no"):
        quantdialect.Program(model.save(tmp_path / "m.tflite"), runtime=MICRO)


@pytest.mark.parametrize("form", ["int8", "int16"])
def test_micros_integer_models_lower_to_no_float(form):
    model = cases(form, [name for name in FORMS[form] if name != "dequantize"], 1, 0)
    with warnings.catch_warnings(action="ignore", category=quantdialect.QuantWarning):
        module = import_model(pack(model.tables()))
    # Through text, so that every op is also printed and read.
    lowered = opt(quantdialect.print_module(module), "--quant-to-arith")
    assert "linalg.generic" in lowered
    assert not re.search(r"[ x<](b?f16|f32|f64)\b|qnn\.|quant\.", lowered)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_scales_whose_last_bit_decides(runtime):
    """Each of these gives another code if a step that is in f32 is done in f64, or the reverse."""
    model = Cases(0, np.int8)
    codes = model.every_code()
    for before, after in [(0.04772331, 0.018618852), (0.027985519, 0.027233377)]:
        model.op("HARD_SWISH", [model.input(codes, before, 0)], model.result([256], after, 0))
    for steps in np.arange(20, 32) + 0.5:
        x = model.input(codes, 6 / steps, 0)
        model.op("ADD", [x, x], model.moved([256], x), fusedActivationFunction=3)
    model.dtype = np.int16
    x, weights = model.random([400, 8], 1.37e-4, 0), model.values([256, 8], np.int8)
    inputs = [x, constant(weights, np.int8, 1.21e-4), constant(np.zeros(256), np.int32, 1.6577e-8)]
    model.op("FULLY_CONNECTED", inputs, model.result([400, 256], 4.3e-6, 0), quantizedBiasType=2)
    check(model, runtime)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_extreme_scales(runtime):
    model = Cases(0, np.int8)
    for scale in (1e-6, 1e-3, 0.9, 7.0, 40.0):
        x = model.input(model.every_code(), scale, 3)
        model.op("LOGISTIC", [x], model.result([256], 1 / 256, -128))
        model.op("TANH", [x], model.result([256], 1 / 128, 0))
        model.op("SOFTMAX", [x], model.result([256], 1 / 256, -128), beta=1.0)
        model.op("HARD_SWISH", [x], model.moved([256], x))
        model.op("QUANTIZE", [x], Tensor([256], np.int16, 1e-3))
    x = model.random([1, 4, 4, 2])
    pruned = constant(np.ones([3, 1, 1, 2]), np.int8, [0.0, 1e-20, 0.01])
    inputs = [x, pruned, constant([5, 5, 5], np.int32, [0.0, 0.0, x.scale * 0.01])]
    model.op("CONV_2D", inputs, model.result([1, 4, 4, 3]), strideH=1, strideW=1)
    check(model, runtime)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_four_bit_weights(runtime):
    model = Cases(0, np.int8)
    for family in ("conv", "depthwise_conv", "fully_connected"):
        FAMILIES[family](model)
        _, (x, weights, bias), _, _ = model.ops[-1]
        weights.data, weights.is_int4, weights.zero_point = weights.data >> 4, True, 0
        if family == "fully_connected":
            weights.scale = np.ravel(weights.scale)[0]
            model.ops[-1][1][2] = bias and model.bias(x, weights, weights.shape[0])
    check(model, runtime)
    assert "xi4>" in quantdialect.print_module(import_model(pack(model.tables())))


@pytest.mark.parametrize(
    ("dtype", "family"),
    [(np.int8, "fully_connected"), (np.int16, "conv")],
    ids=["channels", "16x4"],
)
def test_four_bit_weights_that_micro_lacks_get_literts_kernel(dtype, family):
    FAMILIES[family](model := Cases(0, dtype))
    _, (x, weights, _), _, _ = model.ops[-1]
    weights.data, weights.is_int4, weights.zero_point = weights.data >> 4, True, 0
    weights.scale = np.resize(weights.scale, weights.shape[0])
    model.ops[-1][1][2] = model.bias(x, weights, weights.shape[0])
    with pytest.raises(RuntimeError):
        model.run_on(MICRO)
    with pytest.warns(quantdialect.QuantWarning, match="TFLite Micro has no .*4 .*LiteRT's is"):
        check(model, None, oracle=LITERT)


def test_f16_weights(engine):
    model = Cases(0, np.float32)
    FAMILIES["conv"](model)
    (conv,) = model.ops
    model.ops.clear()
    for number in (1, 2):
        half = constant(conv[1][number].data, np.float16)
        conv[1][number] = model.op("DEQUANTIZE", [half], Tensor(half.shape, np.float32))
    model.ops.append(conv)
    check(model, LITERT, engine)


def test_rarer_forms_that_only_litert_has():
    model = Cases(0, np.int16)
    x, weights = model.random([5, 20]), constant(model.values([7, 20]), np.int16, 2e-5)
    model.op("FULLY_CONNECTED", [x, weights, None], model.result([5, 7]))
    operands = constant([1, -6]), constant([2, 5]), constant([1, 2])
    model.op("STRIDED_SLICE", [x, *operands], model.moved([2, 3], x), offset=True)
    model.op(
        "BATCH_MATMUL",
        [x, constant(model.values([20, 3], np.int8), np.int8, 0.004)],
        model.result([5, 3]),
    )
    reals = model.input(model.values([4, 3], np.float32))
    codes = model.op("QUANTIZE", [reals], Tensor([4, 3], np.int8, [0.01, 0.1, 0.03], [1, 2, 3], 1))
    model.op("DEQUANTIZE", [codes], Tensor([4, 3], np.float32))
    with pytest.warns(quantdialect.QuantWarning, match="16x16 .* offset .* 16x8 .* per-channel"):
        check(model, None, oracle=LITERT)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_tfl_quantize_in_text_is_the_same_kernel(runtime, engine):
    model = Cases(0, np.int8)
    before, after = 0.09226883202791214, 0.18453766405582428
    x = model.input(model.every_code(), before, 3)
    model.op("QUANTIZE", [x], model.result([256], after, -5))
    a, b = (
        f"tensor<256x!quant.uniform<i8:f32, {grid}>>" for grid in (f"{before}:3", f"{after}:-5")
    )
    module = quantdialect.parse(f"""func.func @main(%x: {a}) -> {b} {{
      %y = "tfl.quantize"(%x) <{{qtype = {b}}}> : ({a}) -> {b}
      return %y : {b}
    }}""")
    got = quantdialect.Program(module, engine=engine)(*model.arguments)
    np.testing.assert_array_equal(got, model.run_on(runtime)[0], strict=True)
