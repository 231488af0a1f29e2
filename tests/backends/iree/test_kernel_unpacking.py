"""The kernels for packed codes, on every code, against NumPy's and ml_dtypes' own arithmetic."""

import itertools
import re

import ml_dtypes
import numpy as np
import pytest

import quantdialect
from quantdialect.backends.iree import input as iree_input
from quantdialect.backends.iree.kernels.packed_loops import use_unpacking_kernels
from quantdialect.backends.iree.target import find_target

from effort import ROUNDS
from support import Function, opt, tensor

pytest.importorskip("iree.compiler")

DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}
AVX2 = {"avx2", "f16c", "fma"}
FEATURES = {
    "avx2": AVX2,
    "avx512bw": AVX2 | {"avx512bw"},
    "avx512vbmi": AVX2 | {"avx512bw", "avx512vbmi"},
}


def add_case(f, shape, low, high, bits, element, signed=False):
    """Every code is there, in a random order, and each step is rounded to the 16-bit type."""
    real, offset = DTYPES[element], signed << bits - 1
    steps = np.random.default_rng(0).permutation(np.prod(shape)).reshape(shape) % (1 << bits)
    words = f.argument(quantdialect.pack(steps - offset, bits))
    start, end = np.float32([low, high]).astype(real)
    grid = f"min = {low:.9e} : f32, max = {high:.9e} : f32, num_bits = {bits}"
    result, grid = tensor(shape, element), f"{{{grid}, is_signed = {str(signed).lower()}}}"
    value = f.op(f"quant.dequantize_packed {words.name} {grid} : {words.type} to {result}", result)
    with np.errstate(all="ignore"):
        f.expect(value, steps.astype(real) * ((end - start) / real((1 << bits) - 1)) + start)


def kinds_in(module):
    return re.findall(r"::@kernel_\d+_(\w+)", quantdialect.print_module(module))


def planned(lowered, features):
    module = quantdialect.parse(lowered)
    use_unpacking_kernels(module, features)
    return kinds_in(module)


def check(f, name, monkeypatch):
    """Runs with that processor's instructions, as far as this machine has them."""
    features = FEATURES[name] & find_target().features
    monkeypatch.setattr(
        iree_input,
        "use_unpacking_kernels",
        lambda module, _: use_unpacking_kernels(module, features),
    )
    f.check("iree", cache=False, threads=2)
    return planned(opt(str(f), "--quant-to-arith"), FEATURES[name])


@pytest.mark.slow
@pytest.mark.long(name="avx512bw")
@pytest.mark.parametrize("name", FEATURES)
def test_every_code_of_every_width(name, monkeypatch):
    # Rows of whole groups, rows of an odd number of words, and enough for two workgroups.
    f, shapes = Function(), itertools.cycle([(3, 7, 80), (37, 48), (141_232,)])
    for bits, element, signed in itertools.product([2, 4, 8], DTYPES, [False, True]):
        shape = (29, 36) if (bits, signed) == (8, True) else next(shapes)
        add_case(f, shape, -0.7312, 0.9173, bits, element, signed)
    of_bytes = "lookup" if name == "avx512vbmi" else "unpacking"
    assert check(f, name, monkeypatch) == ["lookup"] * 8 + [of_bytes] * 4


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(ROUNDS))
def test_ranges_of_any_size_without_a_table(seed, monkeypatch):
    f, random = Function(), np.random.default_rng(seed)
    for element in ["f16", "bf16"] * 2:
        low, width = random.uniform([-1, 0.1], 1) * 2.0 ** random.integers(-12, 12)
        add_case(f, (1024,), low, low + width, 8, element)
    # Subnormal steps, and a last product that overflows.
    add_case(f, (1024,), -1e-5, 3e-5, 8, "f16")
    add_case(f, (1024,), -1e-38, 3e-38, 8, "bf16")
    add_case(f, (1024,), -32752.0, 32752.0, 8, "f16")
    kinds = check(f, "avx2", monkeypatch)
    assert kinds[:6] == ["unpacking"] * 6


def test_a_range_too_wide_for_the_cheap_rounding_keeps_its_loop(monkeypatch):
    f = Function()
    add_case(f, (1024,), -1e37, 3e37, 8, "bf16")
    assert check(f, "avx2", monkeypatch) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("arith.cmpi sge", "arith.cmpi sgt"),
        ("arith.constant 3 : i32", "arith.constant 1 : i32"),
        ("linalg.index 1", "linalg.index 0"),
        ("arith.shli", "arith.shrui"),
        ("arith.addf", "arith.divf"),
    ],
)
def test_a_loop_that_only_looks_alike_is_left_alone(old, new):
    f = Function()
    add_case(f, (1024,), -3.0, 4.0, 8, "f16")
    lowered = opt(str(f), "--quant-to-arith")
    assert planned(lowered, AVX2) == ["unpacking"]
    assert planned(lowered.replace(old, new), AVX2) == []
