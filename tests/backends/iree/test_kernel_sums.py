"""Sums of integer products in each processor's layout, against plain NumPy."""

import dataclasses
import re

import numpy as np
import pytest
from kernel_cases import Layers, fenced, runnable
from xdsl.dialects import arith, math
from xdsl.dialects.builtin import IntegerType, f32, i32

import quantdialect
from quantdialect.backends.iree import input as iree_input
from quantdialect.backends.iree.kernels.processors import PROCESSORS, processor_with
from quantdialect.backends.iree.target import find_target
from quantdialect.builder.emitter import Indexed
from quantdialect.execution.bytecode import bytecode_for
from quantdialect.execution.entry import Entry

from effort import ROUNDS

pytest.importorskip("iree.compiler")

SEEDS = range(ROUNDS)
SAME = ((1, 1), (1, 1))


def tails_and_limits():
    layers = Layers()
    codes = layers.codes
    layers.matmul(codes("u1", 67, 37), codes("i1", 37, 70))
    layers.matmul(codes("i1", 1, 1), codes("i1", 1, 3))
    layers.matmul(codes("i2", 2, 1, 9), codes("u1", 9, 17))
    layers.matmul(codes("i1", 3, 5), codes("u1", 5, 9) % 16, IntegerType(4))
    # Neighbouring products that would saturate 16 bits, in sums that just fit 32, or just wrap.
    weights = np.tile(np.int8([-128, 127, 1]), (65794, 1))
    layers.matmul(np.uint8([[255] * 65794, [0] + [255] * 65793]), weights)
    layers.matmul(np.int8([[-128] * 65794, [127] * 65794]), weights)
    layers.convolution(codes("i1", 1, 13, 11, 18), codes("i1", 19, 3, 3, 18), padding=SAME)
    layers.convolution(codes("u1", 1, 9, 9, 3), codes("i1", 8, 3, 3, 3), (2, 2), layout="NCHW")
    layers.convolution(codes("i1", 1, 6, 7, 37), codes("i1", 37, 3, 3, 1), padding=SAME)
    return layers


@pytest.mark.long(name="avxvnni")
@pytest.mark.long(name="avx512bw")
@pytest.mark.parametrize("name", PROCESSORS)
def test_tails_and_accumulator_limits(name, monkeypatch):
    kinds = tails_and_limits().check(monkeypatch, runnable(name))
    assert {"products", "depthwise"} <= kinds
    assert ("winograd" in kinds) == (PROCESSORS[name].bytes is None)


@pytest.mark.long(name="avxvnni")
@pytest.mark.long(name="avx512bw")
@pytest.mark.long(name="dotprod")
@pytest.mark.parametrize("name", PROCESSORS)
def test_depthwise_windows_and_half_vectors(name, monkeypatch):
    layers = Layers()
    codes = layers.codes
    layers.convolution(codes("u1", 2, 7, 9, 8), codes("i1", 8, 3, 3, 1), (2, 2), padding=SAME)
    layers.convolution(codes("i1", 1, 6, 9, 19), codes("i1", 19, 5, 4, 1), (1, 2), (1, 2))
    layers.convolution(codes("i1", 1, 2, 13, 5), codes("i1", 10, 2, 9, 1))
    layers.convolution(codes("i1", 1, 1, 9, 33), codes("u1", 33, 1, 6, 1))
    layers.convolution(np.full((1, 3, 4, 3), 255, np.uint8), np.full((3, 3, 3, 1), -128, np.int8))
    layers.matmul(codes("i1", 9, 6), codes("i1", 6, 40))
    layers.matmul(codes("i2", 9, 6), codes("i1", 6, 21))
    assert "depthwise" in layers.check(monkeypatch, runnable(name))


def test_a_half_vector_takes_two_steps_at_once(monkeypatch):
    layers = Layers()
    codes = layers.codes
    layers.matmul(codes("u1", 9, 16), codes("i1", 16, 40))
    layers.matmul(codes("i1", 70, 7), codes("i1", 7, 3))
    layers.matmul(codes("u1", 5, 23), codes("i1", 23, 21))
    wide, narrow = codes("u1", 1, 5, 6, 8), codes("u1", 1, 6, 4, 4)
    wide.flat[0] = narrow.flat[0] = 0
    layers.convolution(wide, codes("i1", 24, 3, 3, 8), padding=SAME)
    # Skipping this padding makes pairs that start at an odd step.
    layers.convolution(narrow, codes("i1", 24, 2, 5, 4), (1, 2), padding=((1, 1), (3, 1)))
    layers.check(monkeypatch, runnable("avx512vnni"))
    # Two steps' inputs are spread as one 64-bit word.
    kernels = re.split(r"func\.func (?:private )?@kernel_", layers.text)
    assert sum("vector<1xi64> to vector<8xi64>" in kernel for kernel in kernels) == 5


@pytest.mark.long(name="avxvnni")
@pytest.mark.long(name="avx512bw")
@pytest.mark.long(name="avx2")
@pytest.mark.long(name="dotprod")
@pytest.mark.parametrize("name", PROCESSORS)
def test_a_padding_of_zeros_is_skipped(name, monkeypatch):
    layers = Layers()

    def convolution(dtype, first, shape, taps, *window):
        image = layers.codes(dtype, *shape)
        image.flat[0] = first
        layers.convolution(image, layers.codes("i1", *taps, shape[-1]), *window)

    convolution("i1", -128, (2, 5, 7, 8), (32, 3, 3), (1, 1), (1, 1), SAME)
    convolution("u1", 0, (1, 8, 16, 6), (16, 3, 3), (2, 2), (1, 1), ((0, 1), (0, 1)), "NCHW")
    convolution("i2", 0, (1, 3, 20, 3), (70, 3, 2), (1, 1), (2, 1), ((6, 5), (2, 0)))
    convolution("i1", 0, (1, 4, 4, 12), (16, 2, 3), (1, 1), (1, 1), SAME)
    layers.check(monkeypatch, runnable(name))
    assert "arith.maxui" in layers.text


@pytest.mark.long(name="dotprod")
@pytest.mark.long(name="avxvnni")
@pytest.mark.long(name="avx512bw")
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", PROCESSORS)
def test_random_convolutions(name, seed, monkeypatch):
    layers = Layers([seed, list(PROCESSORS).index(name)])
    for _ in range(6):
        layers.random_convolution()
    assert layers.check(monkeypatch, runnable(name), threads=2)


@pytest.mark.parametrize("name", ["avx512vnni", "avx2"])
def test_a_short_row_of_bytes_keeps_all_of_its_terms(name, monkeypatch):
    """These are the sums that LLVM has x86 instructions for."""
    layers = Layers()
    emit, codes = layers.emit, layers.codes

    def distance(emit, a, b, total):
        a, b = (emit.insert(arith.ExtUIOp(code, i32)).result for code in (a, b))
        return emit.add(total, emit.insert(math.AbsIOp(emit.sub(a, b))).result)

    for rows, terms in [(1, 8), (1, 16), (1, 64), (2, 32)]:
        layers.matmul(codes("u1", rows, terms), codes("i1", terms, 1))
        layers.matmul(codes("i1", rows, terms), codes("u1", terms, 1))
        a, b = codes("u1", rows, terms), codes("u1", terms)
        operands = [Indexed(layers.argument(a), [0, 1]), Indexed(layers.argument(b), [1])]
        total = emit.loop(operands, Indexed(emit.filled([rows], 0, i32), [0]), distance, 2)
        layers.expect(f"distance of {a.shape}", total, abs(a.astype("i4") - b).sum(1, "i4"))
    assert "rows" in layers.check(monkeypatch, runnable(name))


@pytest.mark.parametrize(("channels", "kind"), [(1826, "winograd"), (1828, "products")])
def test_winograd_is_used_only_while_four_times_the_sum_fits(channels, kind, monkeypatch):
    layers = Layers()
    taps = np.stack([np.full((3, 3, channels), weight, np.int8) for weight in (-128, 127)])
    layers.convolution(np.full((1, 14, 14, channels), 255, np.uint8), taps)
    assert kind in layers.check(monkeypatch, runnable("avx2"))


@pytest.mark.parametrize(
    ("triple", "cpu", "name", "instructions"),
    [
        ("x86_64", "haswell", "avx2", [r"vpmaddwd.*ymm"]),
        ("x86_64", "skylake-avx512", "avx512bw", [r"vpmaddwd.*zmm"]),
        ("x86_64", "cascadelake", "avx512vnni", [r"vpdpbusd.*zmm", r"vpdpwssd.*zmm"]),
        ("x86_64", "alderlake", "avxvnni", [r"vex}\s*vpdpbusd.*ymm", r"vex}\s*vpdpwssd.*ymm"]),
        ("aarch64", "neoverse-n1", "dotprod", [r"sdot\s+v\d+\.4s"]),
    ],
)
def test_each_step_compiles_to_its_instruction(triple, cpu, name, instructions, tmp_path):
    target = find_target("cpu", f"{triple}-unknown-linux-gnu", cpu)
    assert processor_with(target.features) is PROCESSORS[name]
    layers = Layers()
    for dtype in ("u1", "i2"):
        layers.matmul(layers.codes(dtype, 96, 64), layers.codes("i1", 64, 192))
    if name == "avx512vnni":
        layers.matmul(layers.codes("u1", 96, 256), layers.codes("i1", 256, 40))
    entry = Entry(layers.module())
    entry.lower()
    dump = f"--iree-hal-dump-executable-intermediates-to={tmp_path}"
    bytecode_for(entry, dataclasses.replace(target, flags=(*target.flags, dump)))
    assembly = "".join(path.read_text() for path in tmp_path.glob("*.s"))
    for instruction in instructions:
        loops = re.findall(r"^(\.LBB\w+):((?:\n\t.*)*)\t\1$", assembly, re.MULTILINE)
        inner = [body for _, body in loops if len(re.findall(instruction, body)) >= 8]
        assert inner, instruction
        # The tile must stay in registers.
        assert not any(re.search(r"mm\d+, -?\d*\(%r[sb]p\)|\tst[rp]\s+q", body) for body in inner)
    assert "vpmaddubsw" not in assembly
    # The 40 columns take paired steps, whose loop was among those checked.
    assert any("vpbroadcastq" in body and "vpdpbusd" in body for _, body in loops) == (
        name == "avx512vnni"
    )


def test_other_processors_have_no_kernels():
    assert (
        processor_with(find_target("cpu", "x86_64-unknown-linux-gnu", "nehalem").features) is None
    )


@pytest.mark.long(name="avx2")
@pytest.mark.parametrize("name", ["avx512vnni", "avx2"])
def test_a_product_whose_runs_are_shorter_than_its_tile_is_wide(name, monkeypatch):
    """Reading the index of the innermost loop keeps a vector within that loop."""
    layers = Layers()
    emit, scales = layers.emit, np.arange(1, 10, dtype="f4")

    def body(emit, x, code, scale, total):
        weight = emit.add(emit.convert(code, i32), emit.convert(emit.loop_index(3), i32))
        return emit.add(total, emit.mul(x, emit.mul(emit.convert(weight, f32), scale)))

    for run in (2, 3, 4):
        x, codes = layers.codes("i1", 7, 8, run).astype("f4"), layers.codes("i1", 9, 8, run)
        operands = [
            Indexed(layers.argument(x), [0, 2, 3]),
            Indexed(layers.constant(codes), [1, 2, 3]),
            Indexed(layers.constant(scales), [1]),
        ]
        total = emit.loop(operands, Indexed(emit.filled([7, 9], 0, f32), [0, 1]), body, 4)
        expected = np.einsum("ikl,jkl,j->ij", x, codes + np.arange(run), scales)
        layers.expect(f"runs of {run}", total, expected.astype("f4"))
    assert layers.check(monkeypatch, runnable(name)) == {"rows"}


@pytest.mark.long(name="avx2")
@pytest.mark.long(name="dotprod")
@pytest.mark.parametrize("name", ["avx512vnni", "avx2", "dotprod"])
def test_fixed_sizes_read_nothing_around_an_argument(name, monkeypatch):
    layers = Layers()
    codes = layers.codes
    layers.matmul(codes("u1", 7, 13), codes("i1", 13, 21))
    layers.matmul(codes("i2", 3, 5), codes("i1", 5, 9))
    layers.convolution(codes("u1", 1, 4, 5, 3), codes("i1", 9, 2, 3, 3))
    layers.convolution(codes("u1", 1, 5, 6, 19), codes("i1", 19, 3, 3, 1))
    image = codes("u1", 1, 4, 9, 7)
    image.flat[0] = 0
    layers.convolution(image, codes("i1", 7, 3, 3, 1), (2, 2), padding=SAME)
    layers.convolution(image, codes("i1", 5, 3, 3, 7), padding=SAME)
    monkeypatch.setattr(iree_input, "processor_with", lambda _: runnable(name))
    # The small entry would copy the arguments.
    monkeypatch.setattr(iree_input, "add_small_entry", lambda *_: None)
    program = quantdialect.Program(layers.module(), engine="iree")
    for at_end in (False, True):
        results = program.run([fenced(array, at_end) for array in layers.inputs])
        for result, expected in zip(results, layers.expected, strict=True):
            np.testing.assert_array_equal(result, expected)
