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

_RAM_BYTES = 1 << 24

_LINKER_SCRIPT = """
SECTIONS {{
  .vectors 0 : {{ KEEP(*(.vectors)) }}
  .text {ram} : {{ *(.text* .rodata* .ARM.ex*) }}
  .data ALIGN(4096) : {{ *(.data* .bss*) }}
}}
"""

# Standard input and output are two files of the host, which semihosting reaches.
_START = r"""
#include <stdint.h>

enum { OPEN = 1, WRITE = 5, READ = 6, EXIT = 0x18, SUCCESS = 0x20026 };
static uintptr_t files[2];
int main(void);

static uintptr_t semihost(uintptr_t operation, const void *argument) {
  register uintptr_t r0 __asm__("r0") = operation;
  register const void *r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

int read(int file, void *data, unsigned bytes) {
  return bytes - semihost(READ, (uintptr_t[]){files[file], (uintptr_t)data, bytes});
}

int write(int file, const void *data, unsigned bytes) {
  return bytes - semihost(WRITE, (uintptr_t[]){files[file], (uintptr_t)data, bytes});
}

static void fail(void) { semihost(EXIT, 0); }

void start(void) {
#ifdef __ARM_FP
  *(volatile uint32_t *)0xE000ED88 = 0xF00000; /* Allows floats and vectors. */
  __asm__ volatile("isb" : : : "memory");
#endif
  files[0] = semihost(OPEN, (uintptr_t[]){(uintptr_t)"stdin", 1, 5});
  files[1] = semihost(OPEN, (uintptr_t[]){(uintptr_t)"stdout", 5, 6});
  semihost(EXIT, main() ? 0 : (void *)SUCCESS);
}

__attribute__((section(".vectors"), used))
static void (*const vectors[])(void) = {(void (*)(void))STACK_TOP, start, fail, fail};
"""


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
    (folder / "start.c").write_text(_START)
    (folder / "board.ld").write_text(_LINKER_SCRIPT.format(ram=board.ram))
    (folder / "stdin").write_bytes(data)
    flags = [f"-mcpu={cpu}", "-mthumb", f"-mfloat-abi={board.float_abi}"]
    clang = ["--target=arm-none-eabi", "-fshort-enums", "-idirafter/usr/include/newlib"]
    output_of(folder, *compiler, *clang * ("clang" in compiler[0]), *flags, "-c", *sources)
    flags += ["-O1", f"-DSTACK_TOP={board.ram + _RAM_BYTES}", f"-DTIMER_ADDRESS={board.timer}"]
    flags += ["-nostartfiles", "-Wl,-z,noexecstack", "-Tboard.ld", "-o", "program.elf"]
    output_of(folder, GCC, *flags, "start.c", main, *(f"{x.stem}.o" for x in sources), "-lm")
    emulation = "-display none -serial none -monitor none -semihosting -icount shift=5,sleep=off"
    output_of(folder, QEMU, "-M", board.machine, *emulation.split(), "-kernel", "program.elf")
    return (folder / "stdout").read_bytes()
