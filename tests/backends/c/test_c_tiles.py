"""Register tiles, portable and for each kind of core: their bits under qemu, and who gets one."""

import re
import subprocess
import sys
import warnings

import numpy as np
import pytest
from c_support import STRICT, Build, assert_same_values
from tflite_cases import Cases, conv, depthwise_conv, fully_connected, transpose_conv
from tflite_models import constant

import quantdialect

from effort import ROUNDS
from support import ROOT, outside

tile_graphs = pytest.importorskip("tile_graphs")

GCC = "arm-none-eabi-gcc"
KINDS = ["convolution", "convolution", "depthwise", "depthwise", "grouped", "dense"]
RUNTIMES = [None, "tflite-micro", "tflite-micro", None, "onnxruntime"]
STEPS = {None: "QUANT_USE_TILES)", "cortex-m4": "SMLAD(sum", "cortex-m55": "vmladavaq_s8(sum"}
ALIKE = {"cortex-m7": "cortex-m4", "cortex-m33": "cortex-m4", "cortex-m85": "cortex-m55"}


def random_case(seed, folder, kinds=KINDS):
    """A graph of random layers, and the NumPy engine's results."""
    graph, runtime = tile_graphs.TileGraph(seed, kinds), RUNTIMES[seed % len(RUNTIMES)]
    settings = {"runtime": runtime, "approximate": True} if runtime else {}
    program = quantdialect.Program(path := graph.save(folder), fuse=True, **settings)
    calls = graph.calls()
    return path, settings, calls, [program.run(call) for call in calls], graph.stories


def tflite_case(seed, folder):
    """Random operators, and TFLite Micro's own results."""
    m, families = Cases(seed, np.int8), [conv, depthwise_conv, transpose_conv, fully_connected]
    for family in families:
        family(m)
    # The same again, with weights of four bits.
    for family in (conv, depthwise_conv):
        family(m)
        weights = m.ops[-1][1][1]
        weights.data, weights.is_int4 = weights.data // 19, True
        families.append(family)
    path, stories = m.save(folder / "model.tflite"), [family.__name__ for family in families]
    return path, {"runtime": "tflite-micro"}, [m.arguments], [m.run_on("tflite-micro")], stories


def lone_case(seed, folder):
    """One branch, so that its overlap is what sizes the arena."""
    return random_case(seed, folder, [KINDS[seed % len(KINDS)]])


def check_bits(cpu, target, seeds, folder, io_in_arena=False):
    build, cases = Build(folder), []
    each = lone_case if io_in_arena else random_case
    with warnings.catch_warnings(action="ignore", category=quantdialect.QuantWarning):
        for seed, make in [*((seed, each) for seed in seeds), (seeds[0], tflite_case)]:
            path, settings, calls, expected, stories = make(seed, folder)
            build.add(path, calls, target_cpu=cpu, io_in_arena=io_in_arena, **settings)
            cases.append((seed, expected, stories))
    step = STEPS[ALIKE.get(cpu, cpu)]
    assert any(step in (folder / f"{name}.c").read_text() for name in build.models)
    for (seed, expected, stories), actual in zip(cases, build.run(target), strict=True):
        for results, wanted in zip(actual, expected, strict=True):
            for result, array, story in zip(results, wanted, stories, strict=True):
                assert_same_values(result, array, f"seed {seed}: {story}")


@pytest.mark.parametrize(
    ("first", "cpu", "target"),
    [
        (0, None, f"cortex-m4 {GCC} -O1"),
        (1000, "cortex-m4", f"cortex-m4 {GCC} -O1"),
        (2000, "cortex-m55", "cortex-m55 clang -O1"),
    ],
)
def test_random_layers_have_the_engines_bits(first, cpu, target, tmp_path):
    check_bits(cpu, target, range(first, first + 3 * ROUNDS), tmp_path)


@pytest.mark.long
@pytest.mark.parametrize(
    ("first", "cpu", "target"),
    [
        (3000, None, "sanitized tiles"),
        (4000, None, "native"),
        (5000, None, f"cortex-m0plus {GCC} -Os"),
        (6000, "cortex-m7", f"cortex-m4 {GCC} -O0"),
        (7000, "cortex-m33", "cortex-m4 clang -O2"),
        (8000, "cortex-m4", f"cortex-m4 {GCC} -O3 -mno-unaligned-access"),
        (9000, "cortex-m85", f"cortex-m55 {GCC} -O2"),
    ],
)
def test_other_compilers_and_flags(first, cpu, target, tmp_path):
    check_bits(cpu, target, range(first, first + ROUNDS), tmp_path)


@pytest.mark.long
@pytest.mark.parametrize(
    ("first", "cpu", "target"),
    [
        (10000, None, "sanitized tiles"),
        (11000, "cortex-m4", f"cortex-m4 {GCC} -O1"),
        (12000, "cortex-m55", "cortex-m55 clang -O1"),
    ],
)
def test_random_layers_may_overlap_their_inputs(first, cpu, target, tmp_path):
    check_bits(cpu, target, range(first, first + 4 * ROUNDS), tmp_path, io_in_arena=True)
    code = "".join(path.read_text() for path in tmp_path.glob("net*.c"))
    assert re.search(r"static void layer\d+\(.*_t \*y", code), "no result overlaps a source"


@pytest.mark.parametrize("zero_points", [[3] * 8, range(0, 256, 32)], ids=["one", "per channel"])
def test_lanes_sum_unsigned_extremes_in_16_bits(zero_points, tmp_path):
    """Pairs of products are added in 16 bits, which `-128 * -128` twice would leave."""
    graph, rng = tile_graphs.TileGraph(0, []), np.random.default_rng(0)
    x, weights = (rng.choice(np.uint8([0, 255]), shape) for shape in ((6, 12), (12, 8)))
    x[:2], weights[:, :2] = [[0], [255]], [0, 255]
    zero_points = np.uint8(zero_points)
    graph.output("MatMulInteger", graph.input(x), weights, np.uint8(7), zero_points)
    build = Build(tmp_path)
    build.add(graph.save(tmp_path), [[x]])
    assert "128 - " in (tmp_path / "net0.c").read_text()
    (((result,),),) = build.run()
    assert_same_values(result, (np.int32(x) - 7) @ (np.int32(weights) - zero_points))


def convolution(dtype=np.int8, followers=()):
    m = Cases(0, dtype)
    x = m.random([1, 8, 8, 16])
    weights = m.weights([16, 3, 3, 16], 0, is_quantized=True)
    y = m.result([1, 8, 8, 16])
    m.op("CONV_2D", [x, weights, m.bias(x, weights, 16)], y, strideH=1, strideW=1)
    for kind in followers:
        if kind == "TANH":
            y = m.op(kind, [y], m.result(y.shape, 1 / 128, 0))
        elif kind == "MEAN":
            y = m.op(kind, [y, constant([1, 2])], m.result([1, 16]))
        else:
            sizes = dict.fromkeys(["strideH", "strideW", "filterHeight", "filterWidth"], 2)
            y = m.op(kind, [y], m.moved([1, 4, 4, 16], y), **sizes)
    return m


@pytest.mark.parametrize("cpu", STEPS)
@pytest.mark.parametrize(
    "followers", ["TANH", "MAX_POOL_2D", "TANH AVERAGE_POOL_2D", "MEAN", "MAX_POOL_2D MEAN"]
)
def test_what_is_fused_leaves_a_convolution_its_tile(followers, cpu, tmp_path):
    path = convolution(followers=followers.split()).save(tmp_path / "m.tflite")
    footprint = quantdialect.compile_model(path, tmp_path / "net.c", target_cpu=cpu)
    assert STEPS[cpu] in (tmp_path / "net.c").read_text()
    # Four windows of 16-bit numbers and the pooled codes, but never all the convolution's.
    windows = {None: 2, "cortex-m4": 8, "cortex-m55": 2}[cpu] * 144
    assert footprint.arena_bytes < windows + 8 * 8 * 16


@pytest.mark.parametrize("cpu", STEPS)
@pytest.mark.filterwarnings("ignore:TFLite Micro has no uint8")
def test_unsigned_weights_with_a_zero_point_take_one_byte(cpu, tmp_path):
    path = convolution(np.uint8).save(tmp_path / "m.tflite")
    footprint = quantdialect.compile_model(path, tmp_path / "net.c", target_cpu=cpu)
    assert footprint.constant_bytes < 1.2 * 16 * 3 * 3 * 16
    assert STEPS[cpu] in (tmp_path / "net.c").read_text()


def test_the_benchmark_counts_each_layer(tmp_path):
    outside("qemu-system-arm", "--version")
    path = convolution(followers=["MAX_POOL_2D", "MEAN"]).save(tmp_path / "m.tflite")
    command = [sys.executable, "-m", "benchmarks.cortex_m", path]
    lines = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    first, second, whole = (int(line.split()[1].replace(",", "")) for line in lines)
    # No instruction of the M4 has more than two products.
    assert first > 8 * 8 * 16 * 144 / 2 > second > 0
    assert 0 <= whole - first - second < 100


@pytest.mark.parametrize(
    ("cpu", "flags", "needs"),
    [
        ("cortex-m4", "-mcpu=cortex-m3", "the DSP extension"),
        ("cortex-m33", "-mcpu=cortex-m33+nodsp", "the DSP extension"),
        ("cortex-m55", "-mcpu=cortex-m7", "Helium"),
        ("cortex-m55", "-mcpu=cortex-m55 -mfloat-abi=soft", "Helium"),
    ],
)
def test_a_file_for_a_core_refuses_a_lesser_one(cpu, flags, needs, tmp_path):
    source = tmp_path / "net.c"
    quantdialect.compile_model(convolution().save(tmp_path / "m.tflite"), source, target_cpu=cpu)
    done = outside(GCC, *STRICT, *flags.split(), "-E", source, "-o", tmp_path / "i", check=False)
    assert re.search(f"error: #error .* a little-endian core with {needs}", done.err)
