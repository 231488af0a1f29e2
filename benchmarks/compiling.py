"""Whole runs of `quant-opt`, start-up included, beside the C++ tools and stock xDSL."""

import compileall
import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.measure import Row

SCRIPTS = Path(sysconfig.get_path("scripts"))
QUANT_OPT, XDSL_OPT = SCRIPTS / "quant-opt", SCRIPTS / "xdsl-opt"
RANDOM = np.random.default_rng(0)

# Stock xdsl-opt, with this package's entry point seen or hidden.
XDSL_OPT_WITH = """
import sys, importlib.metadata as metadata
found = metadata.entry_points
metadata.entry_points = lambda group: [e for e in found(group=group) if e.name != {hidden!r}]
from xdsl.tools.xdsl_opt import main
main()
"""
# A child inherits the peak memory of its parent, so a small process starts it.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def costs(*commands: Sequence[object], rounds: int = 5) -> list[Cost]:
    """The best time and the peak memory of each command, over rounds in which they take turns."""

    def run(command: Sequence[object]) -> Cost:
        words = [sys.executable, "-Sc", LAUNCHER, *map(str, command), "-o", os.devnull]
        return Cost(*map(float, subprocess.check_output(words).split()))

    turns = [[run(command) for command in commands] for _ in range(rounds)]
    return [Cost(*map(min, zip(*runs, strict=True))) for runs in zip(*turns, strict=True)]


def per_axis_type(count: int) -> str:
    scales = ",".join(f"{scale:.17e}" for scale in RANDOM.uniform(0.02, 0.04, count))
    return f"!quant.uniform<i8:f32:0, {{{scales}}}>"


def weight(times: int) -> Iterator[str]:
    shape, element = f"{4096 * times}x4096", per_axis_type(4096 * times)
    yield f"!q = {element}\nfunc.func @main() -> tensor<{shape}x!q> {{\n"
    yield '%w = arith.constant dense<"0x'
    for _ in range(times):
        yield RANDOM.standard_normal(4096 * 4096, np.float32).tobytes().hex()
    yield f'"> : tensor<{shape}xf32>\n'
    yield f'%q = "quant.qcast"(%w) : (tensor<{shape}xf32>) -> tensor<{shape}x!q>\n'
    yield f"return %q : tensor<{shape}x!q>\n}}\n"


def many_scales(times: int, types: int = 1) -> Iterator[str]:
    real, elements = "tensor<4096x8xf32>", [per_axis_type(4096) for _ in range(types)]
    yield f"func.func @main(%x: {real}) {{\n"
    for number in range(50 * times):
        element = elements[number % types]
        yield f"%{number} = quant.qcast %x : {real} to tensor<4096x8x{element}>\n"
    yield "return\n}\n"


def decimals(times: int) -> Iterator[str]:
    values = RANDOM.standard_normal(1_000_000 * times, np.float32)
    listed = ", ".join(map("{:.8e}".format, values.tolist()))
    yield f"%c = arith.constant dense<[{listed}]> : tensor<{values.size}xf32>\n"


def fake_quants(times: int) -> Iterator[str]:
    real, count = "tensor<8x8xf32>", 1000 * times
    yield f"func.func @main(%0: {real}) -> {real} {{\n"
    for number, (low, high) in enumerate(RANDOM.uniform(0.5, 8, (count, 2))):
        grid = f"{{min = -{low:.6f} : f32, max = {high:.6f} : f32, num_bits = 8}}"
        yield f"%{number + 1} = quant.const_fake_quant %{number} {grid} : {real}\n"
    yield f"return %{count} : {real}\n}}\n"


def calls(times: int) -> Iterator[str]:
    type, count = "tensor<8x!quant.uniform<i8:f32, 0.5:1>>", 1000 * times
    for number in range(count):
        yield f"func.func @f{number}(%x: {type}) -> {type} {{\n"
        yield f"%y = func.call @f{(number + 1) % count}(%x) : ({type}) -> {type}\n"
        yield f"return %y : {type}\n}}\n"


def rows() -> Iterator[Row]:
    # As pip does when it installs a wheel. An editable install may have no bytecode.
    for package in ("quantdialect", "passes", "tools"):
        compileall.compile_dir(package, quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        yield from _rows(Path(folder))


def _rows(folder: Path) -> Iterator[Row]:
    small, large, lowered = (folder / f"{name}.mlir" for name in ("small", "large", "lowered"))

    def write(path: Path, pieces: Iterator[str]) -> None:
        with path.open("w") as file:
            file.writelines(pieces)

    small.write_text("module {}\n")
    hidden = [
        [sys.executable, "-c", XDSL_OPT_WITH.format(hidden=h), small] for h in ("", "quantdialect")
    ]
    ours, stock, installed, alone = costs([QUANT_OPT, small], [XDSL_OPT, small], *hidden, rounds=21)
    yield Row("empty module", ours.seconds, "xdsl-opt", stock.seconds, 1.2, "s")
    yield Row("xdsl-opt with this package", installed.seconds, "without", alone.seconds, 1.05, "s")

    mlir_15, mlir_22 = ["mlir-opt-15", "--quant-convert-const", small], ["mlir-opt-22", small]
    write(small, many_scales(1, types=50))
    ours, peer = costs([QUANT_OPT, small], mlir_22)
    work = "50 casts, each with 4,096 scales of its own"
    yield Row(work, ours.seconds, "mlir-opt-22", peer.seconds, None, "s")

    cases: list[tuple[str, Callable[[int], Iterator[str]], list[str], list[object], float]] = [
        ("fold a 4096x4096 weight", weight, ["--fold-quant-constants"], mlir_15, 0.75),
        ("50 casts to one type of 4,096 scales", many_scales, [], mlir_22, 1),
        ("1M decimal elements", decimals, [], mlir_22, 1),
        ("lower 1,000 fake-quant ops", fake_quants, ["--quant-to-arith"], [XDSL_OPT, lowered], 1),
        ("1,000 functions that call each other", calls, ["--quant-to-arith"], [], 1),
    ]
    for work, make, flags, peer_command, target in cases:
        write(small, make(1))
        write(large, make(10))
        if lowered in peer_command:
            subprocess.run([QUANT_OPT, small, *flags, "-o", lowered], check=True)
        ours, *peers = costs([QUANT_OPT, small, *flags], *filter(None, [peer_command]))
        for peer in peers:
            name = Path(str(peer_command[0])).name
            yield Row(work, ours.seconds, name, peer.seconds, target, "s")
            if make is weight:
                yield Row(work, ours.megabytes, name, peer.megabytes, 1.5, "MB")
        (tenfold,) = costs([QUANT_OPT, large, *flags], rounds=2)
        yield Row(f"{work}, times ten", tenfold.seconds, "itself", ours.seconds, 12, "s")
        yield Row(f"{work}, times ten", tenfold.megabytes, "itself", ours.megabytes, 12, "MB")
