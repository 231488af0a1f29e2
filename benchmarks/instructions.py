"""
Counts the instructions of a model's C on an emulated Cortex-M, whole and by layer.

The board's timer counts them, whatever the load on this machine. A loop of known length tells how
many make a tick.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.boards import output_of, run_on_board

_ROUNDS = 1_000_000
_LAYER_CALL = re.compile(r"^ +layer\d+\(.*\);$", re.MULTILINE)

_MAIN = f"""
#include <unistd.h>

#include "net.h"

#define TIMER (*(volatile uint32_t *)TIMER_ADDRESS)
#define PAINT 0x5EEDFACEu
enum {{ PAINTED_WORDS = 4096, MOST_LAPS = 2048 }};

static struct {{ uint32_t known, whole, stack, laps[MOST_LAPS]; }} found;
static uint32_t laps;
void lap(void) {{ if (laps < MOST_LAPS) found.laps[laps++] = TIMER; }}

static int8_t input[NET_INPUT_SIZE] __attribute__((aligned(16))), output[NET_OUTPUT_SIZE];
static uint8_t arena[NET_ARENA_BYTES] __attribute__((aligned(16)));

int main(void) {{
  volatile uint32_t *top;
  uint32_t rounds = {_ROUNDS}, start = TIMER;
  __asm__ volatile(".syntax unified\\n0: subs %0, #1\\nbne 0b" : "+l"(rounds) : : "cc", "memory");
  found.known = TIMER - start;
  read(0, input, sizeof input);
  __asm__ volatile("mov %0, sp" : "=r"(top));
  for (int i = -PAINTED_WORDS; i < 0; i++) top[i] = PAINT;
  start = TIMER;
  const int status = net_run(input, output, arena);
  found.whole = TIMER - start;
  for (int i = -1; i >= -PAINTED_WORDS; i--)
    if (top[i] != PAINT) found.stack = -4 * i;
  write(1, &found, sizeof found);
  write(1, output, sizeof output);
  return status;
}}
"""
_FOUND = np.dtype([("known", "<u4"), ("whole", "<u4"), ("stack", "<u4"), ("laps", "<u4", 2048)])


@dataclass(frozen=True)
class Count:
    instructions: int
    layers: list[int]
    flash_bytes: int
    stack_bytes: int
    output: np.ndarray


def count(folder: Path, cpu: str, compiler: str, x: np.ndarray, by_layer: bool = False) -> Count:
    """Runs `net.c`, which has one int8 input and output. Timing a layer adds a few instructions."""
    source, layers = (folder / "net.c").read_text(), 0
    if by_layer:
        source, layers = _LAYER_CALL.subn(r"lap(); \g<0> lap();", source)
    (timed := folder / "timed.c").write_text(f"void lap(void);\n{source}")
    (main := folder / "main.c").write_text(_MAIN)
    written = run_on_board(cpu, [compiler, "-O2"], main, [timed], x.tobytes())
    found = np.frombuffer(written, _FOUND, 1)[0]
    per_tick, laps = 2 * _ROUNDS / int(found["known"]), found["laps"][: 2 * layers]
    return Count(
        round(int(found["whole"]) * per_tick),
        [round(int(ticks) * per_tick) for ticks in laps[1::2] - laps[::2]],
        int(output_of(folder, "arm-none-eabi-size", "timed.o").split()[6]),
        int(found["stack"]),
        np.frombuffer(written, np.int8, offset=_FOUND.itemsize),
    )
