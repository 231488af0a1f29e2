"""The C that quant-compile writes, beside TFLite Micro's interpreter on this machine."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from tflite_micro.python.tflite_micro import runtime

import quantdialect
from benchmarks.measure import Row, race

MODELS = ("kws_ref_model", "pretrainedResnet_quant", "person_detect", "ad01_int8")
FLAGS = ("-O2", "-O3 -march=native")
PEER = "TFLite Micro"
RV32 = "riscv64-unknown-elf-gcc --specs=picolibc.specs -march=rv32imac -mabi=ilp32 -O2"


def compiled(source: Path, flags: str, *arrays: np.ndarray) -> Callable[[], object]:
    library = source.with_name(f"{source.stem}{flags.replace(' ', '')}.so")
    subprocess.run(["gcc", *flags.split(), "-shared", "-fPIC", source, "-o", library], check=True)
    function = ctypes.CDLL(str(library)).net_run
    pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in arrays]
    return lambda: function(*pointers)


def rv32_code_bytes(source: Path) -> int:
    target = source.with_suffix(".o")
    subprocess.run([*RV32.split(), "-c", source, "-o", target], check=True)
    sections = subprocess.check_output(["riscv64-unknown-elf-size", "-A", target], text=True)
    return sum(int(line.split()[1]) for line in sections.splitlines() if line.startswith(".text"))


def model_rows(model: Path, folder: Path) -> Iterator[Row]:
    source = folder / "net.c"
    footprint = quantdialect.compile_model(model, source)
    assert footprint is not None
    interpreter = runtime.Interpreter.from_file(str(model), arena_size=1 << 20)
    shape = interpreter.get_input_details(0)["shape"]
    x = np.random.default_rng(0).integers(-128, 128, shape, np.int8)

    def peer() -> None:
        # The interpreter reuses its input's memory.
        interpreter.set_input(x, 0)
        interpreter.invoke()

    peer()
    expected = interpreter.get_output(0)
    contenders: dict[str, Callable[[], object]] = {PEER: peer}
    for flags in FLAGS:
        y, arena = np.zeros_like(expected), np.zeros(footprint.arena_bytes, np.uint8)
        contenders[flags] = compiled(source, flags, x, y, arena)
        contenders[flags]()
        np.testing.assert_array_equal(y, expected)
    times = race(contenders)
    for flags in FLAGS:
        yield Row(f"{model.stem}, C at {flags}", times[flags], PEER, times[PEER])
    sizes = {"RV32 code": rv32_code_bytes(source), "constants": footprint.constant_bytes}
    for part, size in sizes.items():
        yield Row(f"{model.stem}, {part}", size, "the .tflite file", model.stat().st_size, "bytes")


def rows(models: Path | None) -> Iterator[Row]:
    for name in MODELS:
        if models is not None and (model := models / f"{name}.tflite").exists():
            with tempfile.TemporaryDirectory() as folder:
                yield from model_rows(model, Path(folder))
