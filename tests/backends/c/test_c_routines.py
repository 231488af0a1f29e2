"""The routines that compilers call from the C are those that docs/firmware.md lists."""

import re
from fnmatch import fnmatchcase

import numpy as np
import pytest
from c_support import RV32

import quantdialect

from support import DATA, ROOT, Function, outside

_ARM = ["--target=arm-none-eabi", "-idirafter/usr/include/newlib"]
_RISCV = ["--target=riscv32-unknown-elf", "-idirafter/usr/lib/picolibc/riscv64-unknown-elf/include"]
# The column of the docs, the `--target-cpu`, and the flags.
CORES = {
    "m0plus": (0, None, ["-mcpu=cortex-m0plus", "-mthumb"]),
    "m4": (1, "cortex-m4", ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard"]),
    "m55": (1, "cortex-m55", ["-mcpu=cortex-m55", "-mthumb", "-mfloat-abi=hard"]),
    "rv32": (2, None, RV32[2:]),
}


def _listed(column, *causes):
    page = (ROOT / "docs/firmware.md").read_text().split("## Routines that")[1]
    heads = tuple(f"| {cause}" for cause in causes)
    rows = [line.split(" | ") for line in page.splitlines() if line.startswith(heads)]
    assert len(rows) == len(causes)
    return [name for row in rows for name in re.findall("`(.*?)`", row[1 + column])]


def _arithmetic(dtypes, ops):
    function = Function()
    for dtype in dtypes:
        x, y = (function.argument(np.zeros(64, dtype)) for _ in range(2))
        function.expect(x)
        function.expect(function.constant(np.zeros(64, dtype)))
        for op in ops.split():
            x = function.op(f"arith.{op} {x.name}, {y.name} : {x.type}", x.type)
        function.expect(x)
    return quantdialect.parse(str(function)), {}


_MICRO = {"runtime": "tflite-micro", "integer_io": True}
MODELS = {
    "integers": lambda: _arithmetic(
        [np.int8, np.int32, np.int64], "muli divsi divui remsi remui shli shrsi shrui"
    ),
    "int8": lambda: (DATA / "tflite/mobile_floatio.tflite", _MICRO),
    "int16": lambda: (DATA / "tflite/mlp_16x8.tflite", _MICRO),
    "floats": lambda: _arithmetic(
        [np.float16, np.float32, np.float64], "mulf divf addf subf maximumf"
    ),
    "float rescaling": lambda: (DATA / "tflite/mobile_floatio.tflite", {"runtime": "litert"}),
}


@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize(
    "model", [m if m == "integers" else pytest.param(m, marks=pytest.mark.long) for m in MODELS]
)
def test_compilers_call_only_what_the_docs_list(model, core, tmp_path):
    (column, cpu, flags), (source, settings) = CORES[core], MODELS[model]()
    quantdialect.compile_model(source, tmp_path / "net.c", target_cpu=cpu, **settings)
    causes = ["Integer division", "64-bit"] + ["Floats", "Math"] * ("float" in model)
    copying = _listed(column, "Filling")
    gcc, clang = (RV32[:2], _RISCV) if core == "rv32" else (["arm-none-eabi-gcc"], _ARM)
    builds = [(gcc, []), (["clang", *clang], copying)]
    cases = [([*build, level], more) for build, more in builds for level in ("-O0", "-Os", "-O2")]
    if "float" not in model:
        cases.append((["clang", *clang, "-O2", "-ffreestanding"], []))
    for command, more in cases:
        outside(*command, *flags, "-c", tmp_path / "net.c", "-o", tmp_path / "net.o")
        called = outside("nm", "-uj", tmp_path / "net.o").out.split()
        allowed = _listed(column, *causes) + (copying if "float" in model else more)
        unlisted = [name for name in called if not any(fnmatchcase(name, x) for x in allowed)]
        assert unlisted == [], command
        # None of these cores divides 64 bits itself.
        assert called or model != "integers"
