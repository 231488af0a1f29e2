"""Functions, division, reductions, logic and casts, against TFLite Micro and LiteRT themselves."""

import re
import warnings
import zlib
from functools import partial

import numpy as np
import pytest
from c_support import Build
from tflite_arithmetic_cases import FAMILIES, KERNELS, Numbers
from tflite_models import Tensor, constant, pack

import quantdialect

from effort import ROUNDS
from support import opt

import_model = pytest.importorskip("quantdialect.frontends.tflite").import_model

MICRO, LITERT = RUNTIMES = ("tflite-micro", "litert")
APPROXIMATE = {"GELU", "ELU", "EXP", "LOG", "LOG_SOFTMAX", "L2_NORMALIZATION", "SUM"}


def cases(forms, count=1, seed=0, size=2**16):
    """One model with `count` operators of each kind and type."""
    model = Numbers(zlib.crc32(f"{forms} {seed}".encode()), size)
    for kind, type in forms * count:
        model.use(type)
        FAMILIES[kind](model, kind)
    return model


def forms_of(runtime):
    return [(kind, type) for kind in KERNELS for type in KERNELS[kind][RUNTIMES.index(runtime)]]


def imported(model, runtime):
    return import_model(pack(model.tables()), runtime=runtime)


def assert_as_on(runtime, model, results):
    makers = {tensor: op for op in model.ops for tensor in op[2]}
    for tensor, got, expected in zip(model.outputs, results, model.run_on(runtime), strict=True):
        kind, inputs, _, options = makers[tensor]
        compare = np.testing.assert_array_equal
        if got.dtype == np.float32 and kind in APPROXIMATE:
            compare = partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-5)
        grids = [(x.dtype, x.scale, x.zero_point) for x in (*inputs, tensor)]
        compare(got, expected, err_msg=f"{kind} {options} {grids}", strict=True)


def check(model, runtime, engine="numpy", oracle=None):
    program = quantdialect.Program(imported(model, runtime), engine=engine, runtime=runtime)
    assert_as_on(oracle or runtime, model, program.run(model.arguments))


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize(
    ("runtime", "kind"),
    [(runtime, kind) for runtime in RUNTIMES for kind in dict(forms_of(runtime))],
)
def test_each_op_gives_each_runtimes_bits(runtime, kind):
    forms = [form for form in forms_of(runtime) if form[0] == kind]
    for seed in range(ROUNDS):
        check(cases(forms, 2, seed), runtime)


_DISTINCT = {
    "int8": ("DIV", "SQUARED_DIFFERENCE", "LOG_SOFTMAX", "L2_NORMALIZATION", "LESS", "ARG_MAX"),
    "int16": ("SQRT", "LOG"),
    "float32": ("FLOOR_DIV", "CAST", "REDUCE_MIN"),
    "bool": ("REDUCE_ALL", "SELECT_V2"),
}
SELECTIONS = [
    pytest.param(LITERT, [(k, type) for type in _DISTINCT for k in _DISTINCT[type]], id="distinct"),
    *(pytest.param(name, forms_of(name), id=name, marks=pytest.mark.long) for name in RUNTIMES),
]


@pytest.mark.parametrize(("runtime", "forms"), SELECTIONS)
def test_the_same_in_c(runtime, forms, tmp_path):
    model, build = cases(forms, size=2**12), Build(tmp_path)
    build.add(imported(model, runtime), [model.arguments])
    ((results,),) = build.run()
    pairs = zip(results, model.outputs, strict=True)
    assert_as_on(runtime, model, [result.view(tensor.dtype) for result, tensor in pairs])


@pytest.mark.parametrize(("runtime", "forms"), SELECTIONS)
def test_the_same_on_iree(runtime, forms):
    pytest.importorskip("iree.compiler")
    check(cases(forms), runtime, "iree")


@pytest.mark.slow
@pytest.mark.parametrize(("runtime", "other"), [RUNTIMES, RUNTIMES[::-1]])
def test_a_runtime_refuses_the_forms_that_only_the_other_has(runtime, other):
    for form in sorted({*forms_of(other)} - {*forms_of(runtime)}):
        with pytest.raises(quantdialect.QuantError, match=f"has no .*{form[0]}"):
            quantdialect.Program(imported(cases([form], size=4), runtime), runtime=runtime)


def test_with_no_runtime_named_a_kernel_is_borrowed():
    model = cases([("GELU", "int8"), ("EXP", "int16"), ("SUM", "int64"), ("SELECT", "int8")])
    with pytest.warns(quantdialect.QuantWarning, match="no GELU, int16 EXP, int64 SUM, SELECT,"):
        check(model, None, oracle=LITERT)


@pytest.mark.slow
def test_micros_integer_ops_lower_to_no_float():
    forms = [form for form in forms_of(MICRO) if form[1] in ("int8", "int16") and form[0] != "CAST"]
    # Through text, so that every op is also printed and read.
    text = quantdialect.print_module(imported(cases(forms, size=16), MICRO))
    lowered = opt(text, "--quant-to-arith")
    assert "linalg.generic" in lowered
    assert not re.search(r"[ x<](b?f16|f32|f64)\b|qnn\.|quant\.", lowered)


def layer_norm():
    model = Numbers(0)
    model.use("int8")
    x, axis = model.random([6, 16], 0.02, 3), constant([1])
    mean = model.op("MEAN", [x, axis], model.result([6, 1], 0.01, 0), keepDims=True)
    squares = model.op("SQUARED_DIFFERENCE", [x, mean], model.result([6, 16], 0.04, -128))
    variance = model.op("MEAN", [squares, axis], model.result([6, 1], 0.016, -128), keepDims=True)
    inverse = model.op("RSQRT", [variance], model.result([6, 1], 0.008, -128))
    centered = model.op("SUB", [x, mean], model.result([6, 16], 0.03, 0))
    model.op("MUL", [centered, inverse], model.result([6, 16], 0.025, 0))
    return model


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_layer_norm_has_no_float(runtime):
    check(model := layer_norm(), runtime)
    lowered = opt(quantdialect.print_module(imported(model, runtime)), "--quant-to-arith")
    assert not re.search(r"[ x<](f32|f64)\b", lowered)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_nan_and_infinity(runtime):
    nan, inf, model = np.nan, np.inf, Numbers(0)
    rows = np.float32([[nan, 1, 2], [1, nan, -3e9], [nan] * 3, [-inf] * 3, [nan, inf, 2**31]])
    x, y = model.input(rows), model.input(rows[::-1].copy())
    for kind in ("ARG_MAX", "ARG_MIN"):
        model.op(kind, [x, constant([1])], Tensor([5], np.int32), outputType=2)
    for kind in ("REDUCE_MAX", "REDUCE_MIN"):
        model.op(kind, [x, constant([1])], Tensor([5], np.float32))
    for kind in ("EQUAL", "NOT_EQUAL", "LESS", "GREATER_EQUAL"):
        model.op(kind, [x, y], Tensor([5, 3], np.bool_))
    for dtype in (np.bool_, np.int8, np.int32, *[np.uint8, np.int64] * (runtime == LITERT)):
        model.op("CAST", [x], Tensor([5, 3], dtype))
    check(model, runtime)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_scales_whose_last_bit_decides(runtime):
    """Ties tell a factor in f32 from one in f64, and a fine scale tells expm1 from exp."""
    model = Numbers(0)
    model.use("int8")
    codes = model.every_code()
    for first, second in np.float32(model.rng.uniform(0.01, 0.1, (4, 2))):
        operands = [model.input(codes, first, 0), constant([[1], [-3], [5]], np.int8, second)]
        model.op("DIV", operands, model.result([3, 256], first / second / 1.5, 0))
        model.op("ELU", [model.input(codes, first / 1e4, 0)], model.result([256], second / 1e4, 0))
    check(model, runtime)


@pytest.mark.parametrize(
    ("runtime", "kind", "type"),
    [(MICRO, "RSQRT", "int8"), *((LITERT, kind, "int16") for kind in ("RSQRT", "EXP", "SQRT"))],
)
def test_a_float_function_between_casts_gets_the_kernel(runtime, kind, type):
    model = cases([(kind, type)], size=256)
    ((_, (x,), (y,), _),) = model.ops
    grids = [f"{np.float32(t.scale):.17e}:{t.zero_point}" for t in (x, y)]
    a, b = (f"tensor<256x!quant.uniform<i{type[3:]}:f32, {grid}>>" for grid in grids)
    module = quantdialect.parse(f"""func.func @main(%x: {a}) -> {b} {{
      %real = quant.dcast %x : {a} to tensor<256xf32>
      %result = math.{kind.lower()} %real : tensor<256xf32>
      %y = quant.qcast %result : tensor<256xf32> to {b}
      return %y : {b}
    }}""")
    assert_as_on(runtime, model, quantdialect.Program(module, runtime=runtime).run(model.arguments))


def test_a_quantized_divisor_of_zero():
    """LiteRT stops."""
    model = Numbers(0)
    model.use("int8")
    operands = [model.input(model.every_code(), 0.01, 0), constant([7], np.int8, 0.1, 7)]
    model.op("DIV", operands, model.result([256], 0.1, 0))
    check(model, MICRO)


@pytest.mark.parametrize("kind", ["DIV", "FLOOR_DIV"])
def test_a_plain_divisor_of_zero_fails_the_call(kind):
    model = Numbers(0)
    model.op(kind, [model.input(np.int32(v)) for v in ([1, 2], [3, 0])], Tensor([2], np.int32))
    with pytest.raises(quantdialect.QuantError, match="divided by zero"):
        quantdialect.Program(imported(model, LITERT)).run(model.arguments)


def test_scales_that_a_comparison_cannot_take():
    model = Numbers(0)
    x, y = model.input(np.int8([10, 10, 20]), 1.5, 0), model.input(np.int8([5, 10, 15]), 2.0, 0)
    model.op("LESS", [x, y], Tensor([3], np.bool_))
    for runtime in RUNTIMES:
        with pytest.raises(quantdialect.QuantError, match="has no scale of 1 or more in LESS"):
            quantdialect.Program(imported(model, runtime), runtime=runtime)
    with warnings.catch_warnings(action="ignore", category=quantdialect.QuantWarning):
        program = quantdialect.Program(imported(model, None))
    assert program(*model.arguments).tolist() == [False, True, False]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_booleans_as_inputs_constants_and_moved(runtime):
    model = Numbers(0)
    flags, mask = model.input(np.array([[True, False, True]])), constant([[True], [False]], bool)
    both = model.op("LOGICAL_AND", [flags, mask], Tensor([2, 3], np.bool_))
    flat = model.op("RESHAPE", [both, constant([6])], Tensor([6], np.bool_))
    model.op("LOGICAL_NOT", [flat], Tensor([6], np.bool_))
    check(model, runtime)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_axes_that_are_known_only_at_run_time(runtime):
    model = Numbers(0)
    model.use("int8")
    x, axis, unit = model.random([2, 1, 5]), *(model.input(np.int32([n])) for n in (-1, 1))
    model.op("SUM", [x, axis], model.result([2, 1]))
    model.op("REDUCE_MAX", [x, axis], model.moved([2, 1, 1], x), keepDims=True)
    model.op("ARG_MIN", [x, axis], Tensor([2, 1], np.int32), outputType=2)
    model.op("ARG_MAX", [x, unit], Tensor([2, 5], np.int32), outputType=2)
    check(model, runtime)


def codes(dtype=np.int8, scale=0.1, zero_point=0, shape=(2, 3)):
    return Tensor(shape, dtype, scale, zero_point)


def flags(shape=(2, 3)):
    return Tensor(shape, np.bool_)


REFUSED = {
    "neither runtime has a kernel for INT8": ("SQUARE", [codes()], codes()),
    "kernel for INT8 without a scale": ("EXP", [codes(scale=None)], codes()),
    "kernel for BOOL": ("MAXIMUM", [flags(), flags()], flags()),
    "must have the zero point 0": ("ABS", [codes(np.int16, zero_point=1)], codes(np.int16)),
    "its result must be BOOL": ("LESS", [codes(), codes()], codes()),
    "its condition must be BOOL": ("SELECT_V2", [codes(), codes(), codes()], codes()),
    "cannot be UINT8": ("SELECT_V2", [flags(), codes(), codes(np.uint8)], codes()),
    "cannot take the shapes": ("SELECT", [flags((3,)), codes(), codes()], codes()),
    "must have the scale 2^-4": ("LOG_SOFTMAX", [codes()], codes()),
    "its result's scale": ("REDUCE_MIN", [codes(), constant([1])], codes(scale=1, shape=(2,))),
    "needs one axis": ("ARG_MAX", [codes(), constant([0, 1])], Tensor((), np.int32)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_no_kernel_takes_is_refused(message):
    model, (kind, inputs, result) = Numbers(0), REFUSED[message]
    model.feeds = {x: None for x in inputs if x.data is None}
    model.op(kind, inputs, result)
    with pytest.raises(quantdialect.QuantError, match=f"{kind} .*{re.escape(message)}"):
        imported(model, None)
