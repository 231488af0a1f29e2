"""Whole runs of `quant-opt`, start-up included, beside the C++ tools and stock xDSL."""

import compileall
import math
import re
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import quantdialect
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


def costs(*commands: Sequence[object], output: Path, rounds: int = 3) -> list[Cost]:
    """
    The best time and the peak memory of each command, over rounds in which they take turns.
    The first command writes to `output`, and the others to a file beside it.
    """

    def run(command: Sequence[object]) -> Cost:
        path = output if command is commands[0] else output.with_suffix(".peer")
        words = [sys.executable, "-Sc", LAUNCHER, *map(str, command), "-o", str(path)]
        return Cost(*map(float, subprocess.check_output(words).split()[-2:]))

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


def block_scales(times: int) -> Iterator[str]:
    scales = RANDOM.uniform(0.001, 0.04, (4096 * times, 128)).astype(np.float32)
    rows = (
        ", ".join(f"{scale:.9e}:{RANDOM.integers(8)}" for scale in row) for row in scales.tolist()
    )
    table, shape = ", ".join(f"{{{row}}}" for row in rows), f"{4096 * times}x4096"
    yield f"!q = !quant.uniform<u4:f32:{{0:1, 1:32}}, {{{table}}}>\n"
    yield f"func.func @main(%codes: tensor<{shape}xi4>) -> tensor<{shape}xf32> {{\n"
    yield f"%q = quant.scast %codes : tensor<{shape}xi4> to tensor<{shape}x!q>\n"
    yield f"%y = quant.dcast %q : tensor<{shape}x!q> to tensor<{shape}xf32>\n"
    yield f"return %y : tensor<{shape}xf32>\n}}\n"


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


def as_mlir_reads(path: Path) -> str:
    return subprocess.check_output(["mlir-opt-22", path], text=True)


def check_unchanged(source: Path, result: Path) -> None:
    assert as_mlir_reads(result) == as_mlir_reads(source)


def check_folded(source: Path, result: Path) -> None:
    def data(text: str) -> bytes:
        start = text.index('"0x') + 3
        return bytes.fromhex(text[start : text.index('"', start)])

    text = source.read_text()
    scales = np.array(text[text.index("{") + 1 : text.index("}")].split(","), np.float64)
    weights = np.frombuffer(data(text), np.float32).reshape(len(scales), -1)
    expected = np.clip(np.rint(weights / scales.astype(np.float32)[:, None]), -128, 127)
    assert data(result.read_text()) == expected.astype(np.int8).tobytes()


def check_fake_quants(source: Path, result: Path) -> None:
    """Each op nudges its range to make the zero point a code."""
    x = expected = RANDOM.uniform(-0.5, 0.5, (8, 8)).astype(np.float32)
    ranges = re.findall(r"min = (\S+) : f32, max = (\S+) : f32", source.read_text())
    assert result.read_text().count("math.roundeven") == len(ranges)
    if len(ranges) > 1000:
        # Reading that much back would take a minute, so there the roundings are only counted.
        return
    for low, high in np.array(ranges, np.float32).tolist():
        step = (high - low) / 255
        zero, scale = math.floor(-low / step + 0.5), np.float32(step)
        expected = (np.clip(np.rint(expected / scale) + zero, 0, 255) - zero) * scale
    np.testing.assert_array_equal(quantdialect.Program(result)(x), expected)


def check_calls(source: Path, result: Path) -> None:
    stripped = re.sub(r"!quant.uniform<i8[^>]*>", "i8", as_mlir_reads(source))
    assert as_mlir_reads(result) == stripped


class Case(NamedTuple):
    work: str
    make: Callable[[int], Iterator[str]]
    check: Callable[[Path, Path], None]
    flags: Sequence[str] = ()
    peer: Sequence[str] = ("mlir-opt-22",)
    is_scaled: bool = True


CASES = [
    Case(
        "Fold a 4096x4096 weight",
        weight,
        check_folded,
        ["--fold-quant-constants"],
        ["mlir-opt-15", "--quant-convert-const"],
    ),
    Case("50 casts to one type of 4,096 scales", many_scales, check_unchanged),
    Case(
        "50 casts, each with 4,096 scales of its own",
        partial(many_scales, types=50),
        check_unchanged,
        is_scaled=False,
    ),
    Case("A weight with 524,288 block scales", block_scales, check_unchanged, is_scaled=False),
    Case("1M decimal elements", decimals, check_unchanged),
    Case(
        "Lower 1,000 fake-quant ops",
        fake_quants,
        check_fake_quants,
        ["--quant-to-arith"],
        [str(XDSL_OPT)],
    ),
    Case(
        "Lower 1,000 functions that call each other", calls, check_calls, ["--quant-to-arith"], []
    ),
]


def write(path: Path, pieces: Iterator[str]) -> None:
    with path.open("w") as file:
        file.writelines(pieces)


def start_up(source: Path, result: Path) -> Iterator[Row]:
    source.write_text("module {}\n")
    ours, stock = costs([QUANT_OPT, source], [XDSL_OPT, source], output=result, rounds=11)
    check_unchanged(source, result)
    yield Row("An empty module", ours.seconds, "xdsl-opt", stock.seconds, "s")
    commands = [
        [sys.executable, "-c", XDSL_OPT_WITH.format(hidden=name), source]
        for name in ("", "quantdialect")
    ]
    installed, alone = costs(*commands, output=result, rounds=11)
    check_unchanged(source, result)
    yield Row("xdsl-opt with this plug-in", installed.seconds, "xdsl-opt", alone.seconds, "s")


def measured(case: Case, source: Path, result: Path) -> Iterator[Row]:
    write(source, case.make(1))
    command = [QUANT_OPT, source, *case.flags]
    # Stock xDSL has no such pass, so it only reads and prints what ours made.
    peer_command = [*case.peer, result if str(XDSL_OPT) in case.peer else source]
    ours, *peers = costs(command, *([peer_command] if case.peer else []), output=result)
    case.check(source, result)
    for peer in peers:
        name = Path(case.peer[0]).name
        yield Row(case.work, ours.seconds, name, peer.seconds, "s")
        if case.make is weight:
            yield Row(f"{case.work}, memory", ours.megabytes, name, peer.megabytes, "MB")
    if case.is_scaled:
        write(source, case.make(10))
        (tenfold,) = costs(command, output=result, rounds=1)
        case.check(source, result)
        work = f"{case.work}, times ten"
        yield Row(work, tenfold.seconds, "Itself, times one", ours.seconds, "s")
        yield Row(f"{work}, memory", tenfold.megabytes, "Itself, times one", ours.megabytes, "MB")


def rows(models: Path) -> Iterator[Row]:
    # As pip does when it installs a wheel. An editable install may have no bytecode.
    for package in ("quantdialect", "passes", "tools"):
        compileall.compile_dir(package, quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "source.mlir"), Path(folder, "result.mlir")
        yield from start_up(*paths)
        for case in CASES:
            yield from measured(case, *paths)
