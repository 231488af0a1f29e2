"""Every model of the test data as C: its bits, what it needs of a chip, and its memory."""

import re
import warnings

import numpy as np
import pytest
from c_support import RV32, STRICT, Build, assert_same_values
from tflite_cases import Cases
from tflite_models import constant, run_on

import quantdialect
from quantdialect.builder.shapes import DYNAMIC, element_of, is_unranked, shape_of
from quantdialect.support.elements import dtype_of

from effort import ROUNDS
from support import DATA, outside

pytest.importorskip("onnx")
pytest.importorskip("ai_edge_litert")

MODELS = sorted(path for kind in ("mlir", "onnx", "tflite") for path in DATA.rglob(f"*.{kind}"))
# The files of `litert/` are there for their types: no engine runs their ops. Those of `format*/`
# are other models of the data again.
MODELS = [path for path in MODELS if not path.parent.name.startswith(("litert", "format"))]
if ROUNDS == 1:
    MODELS = [
        path for path in MODELS if path.parent.name != "pytorch" or path.stem == "gpt2_dynamo"
    ]
# The order of a float sum is not defined, nor is the last bit of `exp`.
OPEN_BITS = re.compile(r"float (acc\d+)\b((?!\n}).)*?\1(\[lane])? \+|\b(exp|tanh)f\(", re.DOTALL)
CORTEX = ["arm-none-eabi-gcc", "-mthumb"]


def random_input(rng, type):
    dtype, shape = dtype_of(element_of(type)), shape_of(type)
    # Wide integers are indices.
    low, high = (0, 8) if dtype.itemsize > 2 else (-(1 << 15), 1 << 15)
    values = rng.integers(low, high, shape) if dtype.kind in "iu" else rng.normal(size=shape)
    return values.astype(dtype)


def is_dynamic(type):
    return is_unranked(type) or DYNAMIC in shape_of(type)


def fixed(type, length):
    shape = () if is_unranked(type) else shape_of(type)
    return [size if size != DYNAMIC else length if axis else 2 for axis, size in enumerate(shape)]


def engine_case(path, **settings):
    """Arguments, and the NumPy engine's results for them."""
    program = quantdialect.Program(path, fuse=True, **settings)
    types = dict(zip(program.input_names, program.argument_types, strict=True))
    length = 8 if path.stem == "any_length" else 16  # It has a table of 9 positions.
    if shapes := {name: fixed(type, length) for name, type in types.items() if is_dynamic(type)}:
        return engine_case(path, shapes=shapes, **settings)
    rng = np.random.default_rng(0)
    calls = [[random_input(rng, type) for type in types.values()] for _ in range(2)]
    dtypes = [dtype_of(element_of(type)) for type in program.result_types]
    results = [list(map(np.ndarray.astype, program.run(call), dtypes)) for call in calls]
    return path, settings, calls, results


def tflite_case(path, runtime):
    """The results are the real runtime's."""
    types, rng = quantdialect.Program(path).argument_types, np.random.default_rng(0)
    calls = [[random_input(rng, type) for type in types] for _ in range(2)]
    results = [run_on(runtime, path.read_bytes(), call) for call in calls]
    return path, {"runtime": runtime}, calls, results


def recorded_case(path, key, **settings):
    recorded = np.load(path.with_suffix(".npz"))
    return path, settings, [[x] for x in recorded["inputs"]], [[y] for y in recorded[key]]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    build, cases = Build(tmp_path_factory.mktemp("models")), []
    with warnings.catch_warnings(action="ignore", category=quantdialect.QuantWarning):
        for path in MODELS:
            if path.suffix == ".tflite":
                cases.append(tflite_case(path, "tflite-micro"))
            else:
                cases.append(engine_case(path))
        cases += [
            tflite_case(DATA / "tflite/mobile_floatio.tflite", "litert"),
            recorded_case(
                DATA / "onnx/onnx_mlp_uint8.onnx", "outputs_optimized", runtime="onnxruntime"
            ),
        ]
        for path, settings, calls, _ in cases:
            build.add(path, calls, **settings)
    assert len(cases) > 20
    return build, cases


@pytest.mark.parametrize("target", ["sanitized", "rv32"])
def test_bits(models, target):
    build, cases = models
    for name, (path, _, _, expected), actual in zip(
        build.models, cases, build.run(target), strict=True
    ):
        is_open = OPEN_BITS.search((build.folder / f"{name}.c").read_text())
        for results, wanted in zip(actual, expected, strict=True):
            for result, array in zip(results, wanted, strict=True):
                if is_open and result.dtype.kind == "f":
                    np.testing.assert_allclose(result, array, 1e-5, 1e-5, err_msg=path.name)
                else:
                    assert_same_values(result, array, path.name)


@pytest.mark.parametrize("flags", ["-mcpu=cortex-m4 -O1", "-mcpu=cortex-m0 -O0"])
def test_every_model_compiles_for_cortex_m(models, flags):
    build, _ = models
    sources = [build.folder / f"{name}.c" for name in build.models]
    outside(
        *CORTEX, *STRICT, *flags.split(), "-r", "-nostdlib", *sources, "-o", build.folder / "all.o"
    )


TFLITE_MICRO_ARENAS = {"mobile_floatio": 9264, "unet_int8": 10032, "mlp_16x8": 2960}
INTEGER_MODELS = [
    *((DATA / f"tflite/{name}.tflite", {"integer_io": True}) for name in TFLITE_MICRO_ARENAS),
    (DATA / "onnx/onnx_cnn_int16.onnx", {"integer_io": True}),
    (DATA / "onnx/onnx_cnn_int8.onnx", {"integer_io": True, "runtime": "tflite-micro"}),
]


@pytest.mark.parametrize(
    ("path", "settings"), INTEGER_MODELS, ids=[m[0].stem for m in INTEGER_MODELS]
)
def test_an_integer_model_needs_nothing_else(path, settings, tmp_path):
    source, target = tmp_path / "net.c", tmp_path / "net.o"
    footprint = quantdialect.compile_model(path, source, **settings)
    if path.suffix == ".tflite":
        assert footprint.ram_bytes <= TFLITE_MICRO_ARENAS[path.stem]
    assert not re.search("float|double", re.sub(r"/\*.*\*/", "", source.read_text()))
    freestanding = RV32[0], *RV32[2:], "-ffreestanding"
    outside(*freestanding, *STRICT, "-O2", "-fstack-usage", "-c", source, "-o", target)
    symbols = [line.split() for line in outside("nm", "-S", target).out.splitlines()]
    # No undefined symbol, and nothing writable.
    assert {fields[-2] for fields in symbols if not fields[-1].startswith(".L")} <= set("tTrd")
    sections = outside("riscv64-unknown-elf-size", target).out.split()
    assert sections[7:9] == ["0", "0"]
    frames = sorted(
        int(line.split()[-2]) for line in (tmp_path / "net.su").read_text().splitlines()
    )
    assert sum(frames[-2:]) < 2048
    tables = re.findall(r"static const u?int(\d+)_t \w+\[(\d+)\]", source.read_text())
    assert footprint.constant_bytes == sum(int(bits) * int(size) for bits, size in tables) // 8


def test_sums_pads_and_reshapes_take_no_memory(tmp_path):
    """Convolution, pooling, flattening and a matrix product: only the pooled codes are stored."""
    # Scratch has two windows of 27 codes and the pool's four maxima, and 5 bytes go to alignment.
    arena = 64 + 2 * 27 + 4 + 5
    model = DATA / "onnx/onnx_cnn_int8.onnx"
    footprint = quantdialect.compile_model(model, tmp_path / "net.c", integer_io=True)
    assert (footprint.input_bytes, footprint.arena_bytes, footprint.output_bytes) == (192, arena, 5)
    header = (tmp_path / "net.h").read_text()
    assert "int net_run(const int8_t *input, int8_t *output, void *arena);" in header
    assert "NET_INPUT_SCALE 0.024503205f\n#define NET_INPUT_ZERO_POINT (-6)" in header


def test_a_sum_that_several_results_share_leaves_no_unused_variable(tmp_path):
    m = Cases(0, np.int8)
    x, weights = m.random([2, 4, 1, 2]), constant([[125, 79]], np.int8, 0.01)
    wide = m.op("RESIZE_NEAREST_NEIGHBOR", [x, constant([4, 4])], m.moved([2, 4, 4, 2], x))
    m.op("FULLY_CONNECTED", [wide, weights, None], m.result([2, 4, 4, 1]), keepNumDims=True)
    build = Build(tmp_path)
    build.add(m.save(tmp_path / "m.tflite"), [m.arguments], runtime="litert")
    np.testing.assert_array_equal(build.run()[0][0], m.run_on("litert"))
