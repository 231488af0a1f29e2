"""Building a C program for a Cortex-M board, and running it in qemu."""

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

GCC = "arm-none-eabi-gcc"
QEMU = "qemu-system-arm"


class Board(NamedTuple):
    machine: str
    timer: int
    """The address of the FPGA's free-running counter."""
    ram: int
    float_abi: str


BOARDS = {
    # qemu has no M0+ with enough memory, and an M3 runs the same instructions.
    "cortex-m0plus": Board("mps2-an385", 0x40028018, 0x21000000, "soft"),
    "cortex-m4": Board("mps2-an386", 0x40028018, 0x21000000, "hard"),
    "cortex-m55": Board("mps3-an547", 0x49302018, 0x60000000, "hard"),
}

_EXAMPLE = Path(__file__).parents[1] / "examples/cortex_m"
"""It has the start-up code and the linker script."""


def output_of(folder: Path, *command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.check_output(words, cwd=folder, stdin=subprocess.DEVNULL, text=True)


def run_on_board(
    cpu: str, compiler: Sequence[str], main: Path, sources: Sequence[Path], data: bytes
) -> bytes:
    """
    Gives what `main` writes when it reads `data`. `compiler`, with its flags, is for `sources`,
    whose objects are left beside `main`. The clock advances by a fixed step for each instruction.
    """
    board, folder = BOARDS[cpu], main.parent
    (folder / "stdin").write_bytes(data)
    flags = [f"-mcpu={cpu}", "-mthumb", f"-mfloat-abi={board.float_abi}"]
    clang = ["--target=arm-none-eabi", "-fshort-enums", "-idirafter/usr/include/newlib"]
    output_of(folder, *compiler, *clang * ("clang" in compiler[0]), *flags, "-c", *sources)
    flags += ["-O1", f"-DTIMER_ADDRESS={board.timer}", '-DINPUT="stdin"', '-DOUTPUT="stdout"']
    flags += ["-nostartfiles", "-Wl,-z,noexecstack", f"-Wl,--defsym=board_ram={board.ram}"]
    flags += ["-T", _EXAMPLE / "board.ld", "-o", "program.elf", _EXAMPLE / "start.c"]
    output_of(folder, GCC, *flags, main, *(f"{x.stem}.o" for x in sources), "-lm")
    emulation = "-display none -serial none -monitor none -semihosting -icount shift=5,sleep=off"
    output_of(folder, QEMU, "-M", board.machine, *emulation.split(), "-kernel", "program.elf")
    return (folder / "stdout").read_bytes()
