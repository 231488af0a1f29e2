"""Under any flag or processor mode, floats are right, or do not compile, or give a status."""

import platform

import numpy as np
import pytest

import quantdialect

from support import outside

# Some of these ops are in a syntax that only MLIR's parser reads.
pytest.importorskip("iree.compiler")

TEXT = """
func.func @main(%x: tensor<8xf32>) -> tensor<48xf32> {
  %zero = arith.constant dense<0.0> : tensor<8xf32>
  %one = arith.constant dense<1.0> : tensor<8xf32>
  %three = arith.constant dense<3.0> : tensor<8xf32>
  %a = math.roundeven %x : tensor<8xf32>
  %b = arith.divf %x, %three : tensor<8xf32>
  %square = arith.mulf %x, %x : tensor<8xf32>
  %c = arith.subf %square, %one : tensor<8xf32>
  %d = arith.addf %x, %zero : tensor<8xf32>
  %e = arith.maxnumf %one, %x : tensor<8xf32>
  %is_nan = arith.cmpf uno, %x, %x : tensor<8xf32>
  %f = arith.select %is_nan, %three, %x : tensor<8xi1>, tensor<8xf32>
  %y = tensor.concat dim(0) %a, %b, %c, %d, %e, %f : (tensor<8xf32>, tensor<8xf32>, tensor<8xf32>,
    tensor<8xf32>, tensor<8xf32>, tensor<8xf32>) -> tensor<48xf32>
  return %y : tensor<48xf32>
}"""
X = np.float32([0.9, -2.7, 5, 1 + 2**-12, -0.0, 1e-40, np.nan, np.inf])
MAIN = """
#include <fenv.h>
#include <stdio.h>
#include "net.h"
int main(void) {
  static const uint32_t x[] = {BITS};
  static float y[NET_OUTPUT_SIZE], arena[NET_ARENA_BYTES];
  fesetround(MODE);
  if (net_run((const float *)x, y, arena)) return 1;
  return !fwrite(y, sizeof y, 1, stdout) * 2;
}""".replace("BITS", ", ".join(map(hex, X.view(np.uint32))))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flags")
    quantdialect.compile_model(quantdialect.parse(TEXT), folder / "net.c")
    (folder / "main.c").write_text(MAIN)
    return folder


def outcome_of(folder, compiler, flags="", link_flags="", mode="FE_TONEAREST"):
    net, main = folder / "net.o", folder / "main"
    flags = ["-O2", "-march=native", *flags.split()]
    if (compiled := outside(compiler, *flags, "-c", folder / "net.c", "-o", net, check=False)).code:
        assert "would change the results" in compiled.err or "must_have" in compiled.err
        return "refused"
    link = [*link_flags.split(), f"-DMODE={mode}", folder / "main.c", net, "-o", main, "-lm"]
    outside("gcc", *link)
    if (ran := outside(str(main), check=False)).code:
        assert ran.code == 1
        return "status"
    expected = [np.rint(X), X / 3, X * X - 1, X + 0, np.fmax(1, X), np.where(np.isnan(X), 3, X)]
    expected, actual = np.concatenate(expected), np.frombuffer(ran.out.encode("latin-1"), X.dtype)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(
        np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0])
    )
    return "right"


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flags", ["-O0", "-O3 -fno-math-errno -fno-trapping-math"])
def test_safe_flags_give_the_values(folder, compiler, flags):
    assert outcome_of(folder, compiler, flags) == "right"


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    "flags",
    [
        "-Ofast",
        "-ffast-math -fno-finite-math-only",
        "-funsafe-math-optimizations",
        "-fassociative-math -fno-signed-zeros -fno-trapping-math",
        "-freciprocal-math",
        "-ffinite-math-only",
        "-fno-signed-zeros",
        "-ffp-contract=fast",
        "-fsingle-precision-constant",
    ],
)
def test_unsafe_flags_give_no_wrong_value(folder, compiler, flags):
    outcome_of(folder, compiler, flags)


@pytest.mark.parametrize("mode", ["FE_UPWARD", "FE_DOWNWARD", "FE_TOWARDZERO"])
def test_another_rounding_mode_gives_a_status(folder, mode):
    assert outcome_of(folder, "gcc", mode=mode) == "status"


@pytest.mark.skipif(platform.machine() not in ("x86_64", "aarch64"), reason="no mode that flushes")
def test_a_program_that_flushes_subnormals_gets_a_status(folder):
    assert outcome_of(folder, "gcc", link_flags="-ffast-math") == "status"
