"""
Runs a model's C on an emulated board, and counts its instructions, whole and by layer.

Under `-icount`, qemu's clock advances by a fixed step for each instruction, so a board's timer
counts them, whatever the load on this machine. A loop of known length gives the step.
"""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np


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
_ROUNDS = 1_000_000
_LAYER_CALL = re.compile(r"^ +.*\blayer\d+\(.*\);$", re.MULTILINE)

_LINKER_SCRIPT = """
SECTIONS {{
  .vectors 0 : {{ KEEP(*(.vectors)) }}
  .text {ram} : {{ *(.text* .rodata* .ARM.ex*) }}
  .data ALIGN(4096) : {{ *(.data* .bss*) }}
}}
"""

_PROGRAM = r"""
#include "net.h"

#define TIMER (*(volatile uint32_t *)TIMER_ADDRESS)
#define PAINT 0x5EEDFACEu
enum { OPEN = 1, WRITE = 5, READ = 6, EXIT = 0x18, PAINTED_WORDS = 4096 };

static uintptr_t semihost(uintptr_t operation, uintptr_t argument) {
  register uintptr_t r0 __asm__("r0") = operation, r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
}

static void transfer(uintptr_t operation, const char name[2], void *data, uintptr_t bytes) {
  const uintptr_t file[] = {(uintptr_t)name, operation == READ ? 1 : 5, 1};
  const uintptr_t block[] = {semihost(OPEN, (uintptr_t)file), (uintptr_t)data, bytes};
  semihost(operation, (uintptr_t)block);
}

static struct { uint32_t known, whole, stack, laps[1024]; } found;
static uint32_t lap_count;
void lap(void) { found.laps[lap_count++ % 1024] = TIMER; }

static int8_t input[NET_INPUT_SIZE] __attribute__((aligned(16))), output[NET_OUTPUT_SIZE];
static uint8_t arena[NET_ARENA_BYTES] __attribute__((aligned(16)));

__attribute__((noinline)) static int measure(void) {
  volatile uint32_t *top;
  uint32_t rounds = ROUNDS, start = TIMER;
  __asm__ volatile(".syntax unified\n0: subs %0, #1\nbne 0b" : "+l"(rounds) : : "cc", "memory");
  found.known = TIMER - start;
  transfer(READ, "x", input, sizeof input);
  __asm__ volatile("mov %0, sp" : "=r"(top));
  for (int i = -PAINTED_WORDS; i < 0; i++) top[i] = PAINT;
  start = TIMER;
  const int status = net_run(input, output, arena);
  found.whole = TIMER - start;
  for (int i = -1; i >= -PAINTED_WORDS; i--)
    if (top[i] != PAINT) found.stack = -4 * i;
  transfer(WRITE, "y", output, sizeof output);
  transfer(WRITE, "n", &found, sizeof found);
  return status;
}

static void fail(void) { semihost(EXIT, 1); }

void start(void) {
#ifdef __ARM_FP
  *(volatile uint32_t *)0xE000ED88 = 0xF00000; /* Allows floats and vectors. */
  __asm__ volatile("isb" : : : "memory");
#endif
  semihost(EXIT, measure() ? 1 : 0x20026);
}

__attribute__((section(".vectors"), used))
static void (*const vectors[])(void) = {(void (*)(void))STACK_TOP, start, fail, fail};
"""


@dataclass(frozen=True)
class Count:
    instructions: int
    layers: list[int]
    flash_bytes: int
    stack_bytes: int
    output: np.ndarray


def _run(folder: Path, *command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.check_output(words, cwd=folder, stdin=subprocess.DEVNULL, text=True)


def count(folder: Path, cpu: str, compiler: str, x: np.ndarray, by_layer: bool = False) -> Count:
    """Runs `net.c`, which has one int8 input and output. Layers cost a few instructions to time."""
    board, source = BOARDS[cpu], (folder / "net.c").read_text()
    layers = 0
    if by_layer:
        source, layers = _LAYER_CALL.subn(r"lap(); \g<0> lap();", source)
        source = f"void lap(void);\n{source}"
    (folder / "timed.c").write_text(source)
    (folder / "main.c").write_text(_PROGRAM)
    (folder / "board.ld").write_text(_LINKER_SCRIPT.format(ram=board.ram))
    (folder / "x").write_bytes(x.tobytes())
    flags = [f"-mcpu={cpu}", "-mthumb", f"-mfloat-abi={board.float_abi}", "-O2"]
    target = ["--target=arm-none-eabi", "-ffreestanding", "-fshort-enums"] * ("clang" in compiler)
    _run(folder, compiler, *target, *flags, "-c", "timed.c")
    macros = {"TIMER_ADDRESS": board.timer, "STACK_TOP": board.ram + _RAM_BYTES, "ROUNDS": _ROUNDS}
    flags += [f"-D{name}={number}u" for name, number in macros.items()]
    link = "-nostdlib -Wl,-z,noexecstack -Tboard.ld main.c timed.o -lc -lgcc -o net.elf"
    _run(folder, "arm-none-eabi-gcc", *flags, *link.split())
    emulation = "-display none -serial none -monitor none -semihosting -icount shift=5,sleep=off"
    _run(folder, "qemu-system-arm", "-M", board.machine, *emulation.split(), "-kernel", "net.elf")
    found = np.fromfile(folder / "n", "<u4")
    per_tick, laps = 2 * _ROUNDS / int(found[0]), found[3 : 3 + 2 * layers]
    return Count(
        round(int(found[1]) * per_tick),
        [round(int(ticks) * per_tick) for ticks in laps[1::2] - laps[::2]],
        int(_run(folder, "arm-none-eabi-size", "timed.o").split()[6]),
        int(found[2]),
        np.fromfile(folder / "y", np.int8),
    )
