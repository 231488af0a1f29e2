"""Inputs and outputs in the arena, and results that overlap their sources: bits, and bytes."""

import re
import runpy
import warnings

import numpy as np
import pytest
from c_support import STRICT, Build, assert_same_values
from tflite_chains import Chain, random_chain
from tflite_models import constant

import quantdialect

from effort import ROUNDS
from support import DATA, ROOT, outside

tflite_micro_arena = runpy.run_path(str(ROOT / "benchmarks/micro_arena.py"))["tflite_micro_arena"]

GCC = "arm-none-eabi-gcc"
CPUS = None, "cortex-m4", "cortex-m55"
IMAGE = [1, 32, 32, 16]


def add(build, model, cpu=None):
    path = model.save(build.folder / f"model{len(build.models)}.tflite")
    with warnings.catch_warnings(action="ignore", category=quantdialect.QuantWarning):
        footprint = build.add(
            path, [model.arguments] * 2, runtime="tflite-micro", target_cpu=cpu, io_in_arena=True
        )
    assert footprint.ram_bytes == footprint.arena_bytes <= tflite_micro_arena(path), path


def check_bits(models, cpu, targets, folder):
    """Compares with TFLite Micro itself, which must also need the larger arena."""
    build = Build(folder)
    for model in models:
        add(build, model, cpu)
    for target in targets:
        for number, (model, calls) in enumerate(zip(models, build.run(target), strict=True)):
            for results in calls:
                for result, expected in zip(results, model.run_on("tflite-micro"), strict=True):
                    assert_same_values(result, expected, f"{number}: {[x[0] for x in model.ops]}")
    return "".join((folder / f"{name}.c").read_text() for name in build.models)


def check_chains(first, count, cpu, target, folder):
    models = [random_chain(seed) for seed in range(first, first + count)]
    code = check_bits(models, cpu, [target], folder)
    assert re.search(r"static void layer\d+\(.*_t \*y", code), "no result overlaps a source"


@pytest.mark.parametrize(
    ("first", "cpu", "target"),
    [
        (0, None, "sanitized"),
        (1000, None, "sanitized tiles"),
        (2000, "cortex-m4", f"cortex-m4 {GCC} -O1"),
        (3000, "cortex-m55", "cortex-m55 clang -O1"),
    ],
)
def test_random_chains_have_tflite_micros_bits(first, cpu, target, tmp_path):
    check_chains(first, 4 * ROUNDS, cpu, target, tmp_path)


@pytest.mark.long
@pytest.mark.parametrize(
    ("first", "cpu", "target"),
    [
        (4000, None, "native"),
        (5000, None, "rv32"),
        (6000, "cortex-m7", f"cortex-m4 {GCC} -O3"),
        (7000, "cortex-m33", "cortex-m4 clang -O2"),
        (8000, "cortex-m85", f"cortex-m55 {GCC} -O2"),
    ],
)
def test_optimizers_keep_loads_before_the_stores_that_overlap_them(first, cpu, target, tmp_path):
    check_chains(first, 4 * ROUNDS, cpu, target, tmp_path)


def alone(kind, shape, dtype, operands, result, grid=(), **options):
    m = Chain(0, shape, dtype)
    return m.then(
        kind, operands, m.result(result, *grid) if grid else m.moved(result, m.x), **options
    )


def test_what_an_op_would_store_for_itself_is_computed_again(tmp_path):
    rows, sizes = [500, 3], constant([24, 20])
    models = [
        Chain(0, rows).softmax(),
        alone("SOFTMAX", [1, 2000], np.int16, [], [1, 2000], (1 / 32768, 0), beta=1.0),
        alone("L2_NORMALIZATION", rows, np.int8, [], rows, (1 / 128, 0)),
        alone("RESIZE_BILINEAR", [1, 16, 16, 4], np.int8, [sizes], [1, 24, 20, 4]),
    ]
    check_bits(models, None, ["sanitized"], tmp_path)


@pytest.mark.parametrize(
    ("cpu", "target"),
    [
        (None, "sanitized tiles"),
        pytest.param("cortex-m4", f"cortex-m4 {GCC} -O1", marks=pytest.mark.long),
        pytest.param("cortex-m55", "cortex-m55 clang -O1", marks=pytest.mark.long),
    ],
)
def test_long_windows_cost_a_layer_its_tile_and_no_memory(cpu, target, tmp_path):
    models = [
        Chain(0, [1, 2, 2, 256]).conv(8, 3, 1, 0),
        Chain(0, [1, 8, 8, 64]).conv(8, 3, 2, 0),
        Chain(0, [1, 2051]).dense(10),
    ]
    check_bits(models, cpu, [target], tmp_path)


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize(
    ("make", "most"),
    [
        (lambda: Chain(0, IMAGE).reshape([1, 16384]), 16384),
        (lambda: Chain(0, IMAGE).leaky(), 16384),
        (lambda: Chain(0, IMAGE).add(), 2 * 16384),
        (lambda: Chain(0, IMAGE).to_floats(), 4 * 16384),
        # A result trails its source by a row, a pixel and a tile.
        (lambda: Chain(0, IMAGE).depthwise(1, 3, 1, 0), 16384 + (32 + 1 + 8) * 16),
        (lambda: Chain(0, [1, 784]).dense(128).dense(64).dense(10).softmax(), 784 + 128),
        (lambda: Chain(0, [4, 1000]).dense(16), 4000 + 64 + 512),
    ],
    ids=["reshape", "elementwise", "add", "widening", "depthwise", "mlp", "batch"],
)
def test_small_models_take_little_more_than_their_largest_tensor(make, most, cpu, tmp_path):
    path = make().save(tmp_path / "m.tflite")
    footprint = quantdialect.compile_model(path, tmp_path / "n.c", target_cpu=cpu, io_in_arena=True)
    assert footprint.ram_bytes <= most < tflite_micro_arena(path)


def test_a_long_chain_starts_again_at_the_top_where_it_has_room(tmp_path):
    """Each depthwise result lies a row lower than its source, but those rows do not add up."""
    m = Chain(0, [1, 16, 16, 8])
    for _ in range(4):
        m.depthwise(1, 3, 1, 0).conv(1, 3, 1, 0).conv(8, 3, 1, 0)
    path = m.save(tmp_path / "m.tflite")
    footprint = quantdialect.compile_model(path, tmp_path / "net.c", io_in_arena=True)
    assert footprint.arena_bytes < 2048 + 3 * 256


def test_a_slice_does_not_keep_its_source_alive(tmp_path):
    m = Chain(0, [1, 16, 16, 16])
    corner = [m.x, constant([0] * 4), constant([1, 1, 1, 16])]
    corner = m.op("SLICE", corner, m.moved([1, 1, 1, 16], m.x))
    m.op(
        "SLICE",
        [m.x, constant([0, 3, 0, 0]), constant([1, 1, 2, 16])],
        m.moved([1, 1, 2, 16], corner),
    )
    m.conv(1, 1, 1, 0).conv(16, 3, 1, 0).softmax().then("MUL", [corner], m.result(m.x.shape))
    m.conv(1, 3, 1, 0)
    check_bits([m], None, ["sanitized"], tmp_path)
    assert int(re.search(r"ARENA_BYTES (\d+)", (tmp_path / "net0.h").read_text())[1]) < 5000


LOOP = """
func.func private @twice(tensor<32xi8>) -> tensor<32xi8>
func.func @main(%x: tensor<32xi8>, %unused: tensor<9xi8>, %rounds: index,
    %kept: tensor<32xi8> {state.name = "kept", state.initial = dense<3> : tensor<32xi8>})
    -> (tensor<32xi8>, tensor<32xi8>, tensor<32xi8>, tensor<32xi8>,
        tensor<32xi8> {state.name = "kept"}) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %step = arith.muli %x, %x : tensor<32xi8>
  %y = scf.for %i = %zero to %rounds step %one iter_args(%last = %kept) -> tensor<32xi8> {
    %sum = arith.addi %last, %step : tensor<32xi8>
    %doubled = func.call @twice(%sum) : (tensor<32xi8>) -> tensor<32xi8>
    %next = arith.xori %doubled, %sum : tensor<32xi8>
    scf.yield %next : tensor<32xi8>
  }
  return %y, %y, %x, %kept, %y : tensor<32xi8>, tensor<32xi8>, tensor<32xi8>, tensor<32xi8>,
    tensor<32xi8>
}"""


def test_state_loops_and_calls(tmp_path):
    x, kept = np.arange(-16, 16, dtype=np.int8), np.full(32, 3, np.int8)
    calls = [[x + number, np.ones(9, np.int8), np.int64(3 - number)] for number in range(4)]
    build = Build(tmp_path)
    build.add(quantdialect.parse(LOOP), calls, io_in_arena=True)
    build.definitions = """
    int net0_call_twice(const int8_t *x, int8_t *y) {
      for (int i = 0; i < 32; i++) y[i] = 0;
      for (int i = 0; i < 32; i++) y[i] = (int8_t)(x[i] * 2);
      return 0;
    }"""
    assert "int net0_run(void *state, void *arena);" in (tmp_path / "net0.h").read_text()
    for (x, _, rounds), results in zip(calls, build.run()[0], strict=True):
        y = kept
        for _ in range(rounds):
            y = (y + x * x) * 2 ^ (y + x * x)
        np.testing.assert_array_equal(results, [y, y, x, kept])
        kept = y


def test_an_arena_that_would_misalign_floats_gives_a_status(tmp_path):
    model = DATA / "tflite/mobile_floatio.tflite"
    quantdialect.compile_model(model, tmp_path / "net.c", io_in_arena=True)
    header = (tmp_path / "net.h").read_text()
    assert "#define NET_ARENA_ALIGNMENT 4" in header
    status = re.search(r"(\d): the arena's address is no multiple of 4", header)[1]
    (tmp_path / "main.c").write_text(f"""#include "net.h"
    static float arena[NET_ARENA_BYTES / 4 + 2];
    int main(void) {{ return net_run(arena) != 0 || net_run((char *)arena + 2) != {status}; }}
    """)
    outside("gcc", *STRICT, tmp_path / "main.c", tmp_path / "net.c", "-o", tmp_path / "net", "-lm")
    outside(tmp_path / "net")


@pytest.mark.parametrize("name", ["net.vmfb", "net.onnx"])
def test_only_c_has_an_arena(name, tmp_path):
    with pytest.raises(quantdialect.QuantError, match="only C has an arena"):
        quantdialect.compile_model(
            DATA / "tflite/unet_int8.tflite", tmp_path / name, io_in_arena=True
        )
