"""LSTM and SVDF layers over a stream of calls, against the runtimes themselves."""

import re
import zlib
from functools import partial

import numpy as np
import pytest
from c_support import Build
from tflite_models import Tensor, constant, pack
from tflite_recurrent_cases import ACTIVATIONS, Recurrent, Variable

import quantdialect
from quantdialect import QuantError, QuantWarning

from effort import ROUNDS
from support import opt_command

import_model = pytest.importorskip("quantdialect.frontends.tflite").import_model

MICRO, LITERT = "tflite-micro", "litert"
i8, i16, f32 = np.int8, np.int16, np.float32
VARIANTS = ("coupled", "peephole", "projection", "norm")


def lstm(*variants, **options):
    return lambda model: model.lstm(*variants, **options)


def svdf(**options):
    return partial(Recurrent.svdf, **options)


IN_BOTH = {
    "lstm": (i8, lstm()),
    "lstm_of_one_step": (i8, lstm(steps=1)),
    "float_lstm": (f32, lstm()),
    "svdf": (i8, svdf()),
    **{f"float_svdf_{name}": (f32, svdf(activation=name)) for name in ACTIVATIONS},
}
ONLY_IN = {
    MICRO: {
        "16x8_lstm": (i16, lstm()),
        "coarse_cell": (i8, lstm(cell_scale=2**-7)),
        "uneven_cell": (i8, lstm(cell_scale=0.0003)),
        "int8_state": (i8, svdf(stored=i8)),
        "svdf_without_relu": (i8, svdf(activation="NONE")),
    },
    LITERT: {
        **{name: (i8, lstm(name)) for name in VARIANTS},
        "all_variants": (i8, lstm(*VARIANTS)),
        "ignored_activation": (i8, lstm(activation="RELU6")),
        "float_variants": (f32, lstm(*VARIANTS)),
        "float_peephole": (f32, lstm("peephole", "projection")),
        "float_relu6": (f32, lstm(activation="RELU6")),
        "diagonal": (f32, lstm("diagonal")),
        "float_svdf_without_bias": (f32, svdf(has_bias=False)),
        "svdf_without_bias": (i8, svdf(has_bias=False)),
    },
}
HYBRID = {
    "hybrid_lstm": (f32, lstm("hybrid", "peephole", "projection")),
    "asymmetric_lstm": (f32, lstm("hybrid", asymmetricQuantizeInputs=True)),
    "hybrid_svdf": (f32, svdf(is_hybrid=True)),
    "asymmetric_svdf": (f32, svdf(is_hybrid=True, asymmetricQuantizeInputs=True)),
}
FORMS = IN_BOTH | ONLY_IN[MICRO] | ONLY_IN[LITERT] | HYBRID
OTHER = {MICRO: LITERT, LITERT: MICRO}


def model_of(*names, seed=0):
    model = Recurrent(zlib.crc32(f"{names} {seed}".encode()), None)
    for name in names:
        model.dtype, add = FORMS[name]
        add(model)
    return model


def imported(model, runtime=None, **options):
    return import_model(pack(model.tables()), runtime=runtime, **options)


def assert_stream(got, expected):
    for number, (results, wanted) in enumerate(zip(got, expected, strict=True)):
        for a, b in zip(results, wanted, strict=True):
            compare = np.testing.assert_array_equal
            if b.dtype == f32:
                compare = partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-5)
            compare(a, b, err_msg=f"call {number}", strict=True)


def check(model, runtime, count, source=None, oracle=None, engine="numpy"):
    program = quantdialect.Program(source or imported(model, runtime), engine=engine)
    calls = model.calls(count)
    assert_stream(map(program.run, calls), model.stream_on(oracle or runtime, calls))


@pytest.mark.slow
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize(
    ("runtime", "name"),
    [(runtime, name) for runtime in ONLY_IN for name in IN_BOTH | ONLY_IN[runtime]],
)
def test_each_form_gives_each_runtimes_bits(runtime, name):
    for seed in range(ROUNDS):
        check(model_of(name, seed=seed), runtime, 14 if "svdf" in name or "state" in name else 2)


@pytest.mark.slow
@pytest.mark.parametrize("name", HYBRID)
def test_hybrid_layers_agree_with_litert(name):
    # A float's last bit can tip a code, so more rounds would meet a difference that is no fault.
    check(model_of(name), LITERT, 3)


def near_ties(factor, steps):
    """Sums on both sides of the ties of an f64 factor, nearer to them than f32 can tell."""
    ties = np.rint((np.arange(-steps, steps) + 0.5) / factor)
    return np.concatenate([ties - 3, ties + 3])


@pytest.mark.parametrize("runtime", ONLY_IN)
def test_an_svdf_forms_its_factor_as_the_runtime_does(runtime):
    model, (state, taps, result) = Recurrent(0, i8), f32([3.3e-4, 7.7e-5, 0.37]).tolist()
    units = len(bias := near_ties(state * taps / result, 120))
    inputs = [
        model.input(np.zeros((1, 1), i8), 1.0),
        constant(np.ones((units, 1)), i8, 1.0),
        constant(np.zeros((units, 1)), i16, taps),
        constant(bias, np.int32, state * taps),
        Variable((1, units), i16, state),
    ]
    model.op("SVDF", inputs, Tensor((1, units), i8, result), rank=1, fusedActivationFunction=1)
    check(model, runtime, 1)


@pytest.mark.parametrize("runtime", ONLY_IN)
def test_an_lstm_forms_its_factors_as_the_runtime_does(runtime):
    """The gates are open, and the result is so fine that it shows each step before the tanh."""
    model, (scale, weight) = Recurrent(0, i8), f32([3.3e-4, 7.7e-9]).tolist()
    cells = len(bias := near_ties(scale * weight * 2**12, 14))
    y = model.lstm(steps=1, batch=1, cells=cells, cell_scale=2**-15, cellClip=0)
    inputs = model.ops[0][1]
    inputs[0].scale, y.scale, y.zero_point = scale, 2**-15, 0
    inputs[18].scale, inputs[18].zero_point = model.intermediates[y][4] = 2**-15, 0
    for gate in range(4):
        inputs[1 + gate] = constant(0 * inputs[1 + gate].data, i8, weight if gate == 2 else 1)
        inputs[12 + gate] = constant(bias if gate == 2 else np.full(cells, 20_000))
    check(model, runtime, 1)


LOWERINGS = {
    MICRO: ["lstm", "16x8_lstm", "float_lstm", "svdf", "int8_state", "float_svdf_TANH"],
    LITERT: ["all_variants", "float_variants"],
}
COMPILED = [
    pytest.param(MICRO, ["lstm", "svdf"], id="int8"),
    *(pytest.param(*pair, id=pair[0], marks=pytest.mark.long) for pair in LOWERINGS.items()),
]


@pytest.mark.parametrize(("runtime", "names"), COMPILED)
def test_100_calls_on_iree(runtime, names):
    pytest.importorskip("iree.compiler")
    check(model_of(*names), runtime, 100, engine="iree")


@pytest.mark.parametrize(("runtime", "names"), COMPILED)
def test_100_calls_in_c(runtime, names, tmp_path):
    model, build = model_of(*names), Build(tmp_path)
    calls = model.calls(100)
    build.add(model.save(tmp_path / "m.tflite"), calls, runtime=runtime)
    assert_stream(build.run()[0], model.stream_on(runtime, calls))


@pytest.mark.slow
def test_code_and_work_grow_no_faster_than_the_steps(tmp_path):
    def compiled(steps):
        model = Recurrent(0, i8)
        model.lstm(steps=steps, batch=1, cells=16)
        source = tmp_path / "net.c"
        footprint = quantdialect.compile_model(model.save(tmp_path / "m.tflite"), source)
        return source.read_text(), footprint.arena_bytes

    (short, few), (long, many) = compiled(5), compiled(1005)
    assert short.count("for (") == long.count("for (")
    assert len(long) < 1.02 * len(short)
    assert "return 1;" not in long
    # The arena holds the result at most once, and no step copies it.
    assert many - few <= 1000 * 16
    assert len(re.findall(r"for \(.* < (?:1005|16080);", long)) <= 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "passes", [[], pytest.param(["-p", "form-qnn-ops,quant-to-arith"], marks=pytest.mark.long)]
)
def test_saved_ir_gives_the_same_bits(passes, tmp_path):
    model = Recurrent(0, i8)
    model.lstm("projection", steps=3)
    model.svdf()
    saved = tmp_path / "m.mlir"
    opt_command(model.save(tmp_path / "m.tflite"), "--runtime", LITERT, *passes, "-o", saved)
    assert "scf.for" in saved.read_text()
    check(model, LITERT, 3, source=saved)


@pytest.mark.parametrize(
    ("runtime", "name"), [(OTHER[has], name) for has in ONLY_IN for name in ONLY_IN[has]]
)
def test_a_named_runtime_refuses_what_it_lacks(runtime, name):
    with pytest.raises(QuantError, match=rf"cannot have the bits of {runtime}: .* has no "):
        quantdialect.Program(imported(model_of(name), runtime), runtime=runtime, engine="numpy")


def test_with_no_runtime_named_a_variant_has_literts_bits():
    model = model_of("coupled")
    with pytest.warns(QuantWarning, match="TFLite Micro has no coupled input gate in"):
        module = imported(model)
    check(model, LITERT, 3, source=module)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::quantdialect.QuantWarning")
@pytest.mark.parametrize("name", ["16x8_lstm", "coarse_cell", "uneven_cell", "int8_state"])
def test_what_litert_lacks_is_approximated_closely(name, tmp_path):
    model = Recurrent(1, FORMS[name][0])
    model.lstm = partial(model.lstm, gain=1)
    FORMS[name][1](model)
    path, calls = model.save(tmp_path / "m.tflite"), model.calls(2)
    program = quantdialect.Program(path, runtime=LITERT, approximate=True, engine="numpy")
    got, expected = np.float64([*map(program.run, calls)]), model.stream_on(MICRO, calls)
    assert np.abs(got - expected).max() <= np.iinfo(model.dtype).max / 100


def test_a_time_major_lstm_takes_another_length():
    model = Recurrent(0, i8)
    model.lstm(steps=2, batch=2, timeMajor=True)
    calls = model.calls(3)
    whole = np.concatenate([x for (x,) in calls])
    program = quantdialect.Program(imported(model, shapes={"t0": whole.shape}), engine="numpy")
    expected = np.concatenate([y for (y,) in model.stream_on(MICRO, calls)])
    np.testing.assert_array_equal(program(whole), expected)


@pytest.mark.parametrize(
    ("name", "number", "change", "message"),
    [
        ("lstm", 7, None, "it lacks its cell gate's recurrent weights"),
        ("lstm", 1, None, "it lacks its input gate's weights"),
        ("peephole", 10, None, "it lacks its forget gate's peephole weights"),
        ("lstm", 13, lambda t: constant(t.data[1:]), "forget gate's bias must be INT32 .*, but"),
        ("16x8_lstm", 13, lambda t: constant(t.data), "forget gate's bias must be INT64"),
        ("lstm", 3, lambda t: constant(t.data, i8, np.ones(t.shape[0])), "must have one scale"),
        (
            "lstm",
            19,
            lambda t: constant(np.zeros(t.shape), i16, 1),
            "state must be a variable",
        ),
        ("lstm", 18, lambda t: Variable((9, 99), i8, 1), "output state must be .* for a batch of"),
        ("svdf", 4, lambda t: Variable(t.shape, i8, 1), "its state must be .* values of INT16"),
        ("svdf", 2, lambda t: constant(t.data[:0], i16, 1), "cannot be empty"),
    ],
)
def test_a_malformed_layer_is_refused(name, number, change, message):
    model = model_of(name)
    inputs = model.ops[0][1]
    inputs[number] = change and change(inputs[number])
    with pytest.raises(QuantError, match=rf"(LSTM|SVDF) \('t\d+'\).*{message}"):
        imported(model, LITERT)
