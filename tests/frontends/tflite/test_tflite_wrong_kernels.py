"""Where a kernel misses the real value, only a named runtime gives its bits."""

import numpy as np
import pytest
from tflite_models import Model, Tensor, constant, pack
from tflite_moves import outcomes

import quantdialect

import_model = pytest.importorskip("quantdialect.frontends.tflite").import_model

EVERY = np.arange(-128, 128, dtype=np.int8)


def reals(model):
    return [(np.float64(v) - x.zero_point) * np.float32(x.scale) for x, v in model.feeds.items()]


def nearest(values, result):
    limits, codes = np.iinfo(result.dtype), values / np.float32(result.scale) + result.zero_point
    return codes.clip(limits.min, limits.max)


def stored(model):
    return quantdialect.parse(quantdialect.print_module(import_model(pack(model.tables()))))


def division(codes, *grids):
    model = Model()
    operands = [model.input(codes[:, None], *grids[0]), model.input(codes, *grids[1])]
    model.op("DIV", operands, Tensor([len(codes)] * 2, codes.dtype.type, *grids[2]))
    return model


@pytest.mark.filterwarnings("ignore:.*TFLite Micro has no int16 DIV")
@pytest.mark.parametrize("engine", ["numpy", "c", pytest.param("iree", marks=pytest.mark.long)])
@pytest.mark.parametrize(
    ("codes", "grids"),
    [
        (EVERY, [(0.1, 0), (0.1, 0), (0.1, 0)]),
        (EVERY, [(0.01, -7), (0.3, 20), (0.5, -100)]),
        (EVERY, [(100, 0), (1e-3, 0), (1e-4, 0)]),
        (np.int16(EVERY) * np.abs(np.int16(EVERY)), [(1e-3, 0), (2e-3, 0), (1e-2, 0)]),
    ],
)
def test_every_quotient_is_the_nearest_code(codes, grids, engine):
    model = division(codes, *grids)
    ((got,),) = outcomes(model.tables(), [model.arguments], None, engine)
    with np.errstate(all="ignore"):
        quotients = np.nan_to_num(np.divide(*reals(model)), posinf=1e30, neginf=-1e30)
    assert np.abs(got - nearest(quotients, *model.outputs)).max() <= 0.501


def test_other_quotients_keep_the_kernels_bits_and_a_named_runtime_has_them_all():
    model = division(EVERY[EVERY != 0], *[(0.125, 0)] * 3)
    (kernel,) = model.run_on("tflite-micro")
    got = quantdialect.Program(stored(model))(*model.arguments)
    is_defined = np.abs(np.divide(*reals(model))) >= 0.125 / 2
    assert (got == kernel)[is_defined].all()
    assert (got != kernel).any()
    named = quantdialect.Program(stored(model), runtime="tflite-micro")
    np.testing.assert_array_equal(named(*model.arguments), kernel)


def pair(m, dtype=np.int8):
    return [m.input(dtype(EVERY), 0.25, 3), m.input(dtype(EVERY[::-1] % 50 + 10), 0.125, 3)]


WRONG = {
    "ADD_N": (lambda m: [m.input(EVERY // n, 0.25, 9) for n in (2, 3)], np.add),
    "CUMSUM": (lambda m: [m.input(EVERY % 7, 0.25, 3), constant(0)], np.cumsum),
    "ZEROS_LIKE": (lambda m: [m.input(EVERY, 0.5, -4)], np.zeros_like),
    "NEG": (lambda m: [m.input(EVERY, 0.25, 9)], np.negative),
    "FLOOR_DIV": (pair, np.floor_divide),
    "FLOOR_MOD": (pair, np.mod),
    "LESS": (lambda m: pair(m, np.int16), np.less),
}


@pytest.mark.parametrize("kind", WRONG)
def test_the_real_value_unless_a_runtime_is_named(kind):
    (inputs, function), model = WRONG[kind], Model()
    result = Tensor([256], np.bool_) if kind == "LESS" else Tensor([256], np.int8, 0.5, -4)
    model.op(kind, inputs(model), result)
    with pytest.warns(quantdialect.QuantWarning, match=f"has correct {kind}"):
        module = stored(model)
    got, exact = quantdialect.Program(module)(*model.arguments), function(*reals(model))
    wanted = np.float64(exact) if kind == "LESS" else nearest(exact, result)
    assert np.abs(got - wanted).max() <= 0.5

    runtime = "tflite-micro" if kind in ("ADD_N", "CUMSUM", "ZEROS_LIKE") else "litert"
    ((named,),) = outcomes(model.tables(), [model.arguments], runtime)
    np.testing.assert_array_equal(named, *model.run_on(runtime))
    assert (named != got).any()
    with pytest.raises(quantdialect.QuantError, match=f"has no correct {kind}"):
        quantdialect.Program(module, runtime=runtime)


def test_the_extremum_of_infinities_is_infinite():
    model = Model()
    for kind, value in [("REDUCE_MAX", -np.inf), ("REDUCE_MIN", np.inf)]:
        model.op(
            kind, [model.input(np.float32([value] * 3)), constant([0])], Tensor([], np.float32)
        )
    (results,) = outcomes(model.tables(), [model.arguments], None)
    assert list(results) == [-np.inf, np.inf]
