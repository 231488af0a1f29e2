"""
Counts the instructions of a model's C on an emulated Cortex-M, whole and by layer.

The board's timer counts them, whatever the load on this machine. A loop of known length tells how
many make a tick.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.boards import output_of, run_on_board

_ROUNDS = 1_000_000

_MAIN = f"""
#include <unistd.h>

#include "net.h"

#define TIMER (*(volatile uint32_t *)TIMER_ADDRESS)
#define PAINT 0x5EEDFACEu
enum {{ PAINTED_WORDS = 4096 }};

static struct {{ uint32_t known, whole, stack, layers, laps[NET_LAYER_COUNT]; }} found;
void net_before_layer(int layer) {{ found.laps[layer] -= TIMER; }}
void net_after_layer(int layer) {{ found.laps[layer] += TIMER; }}

static int8_t arena[NET_ARENA_BYTES] __attribute__((aligned(16)));
#ifdef NET_INPUT_OFFSET
static int8_t *const input = arena + NET_INPUT_OFFSET, *const output = arena + NET_OUTPUT_OFFSET;
#define ARGUMENTS arena
#else
static int8_t input[NET_INPUT_SIZE] __attribute__((aligned(16))), output[NET_OUTPUT_SIZE];
#define ARGUMENTS input, output, arena
#endif

int main(void) {{
  volatile uint32_t *top;
  uint32_t rounds = {_ROUNDS}, start = TIMER;
  __asm__ volatile(".syntax unified\\n0: subs %0, #1\\nbne 0b" : "+l"(rounds) : : "cc", "memory");
  found.known = TIMER - start;
  read(0, input, NET_INPUT_SIZE);
  __asm__ volatile("mov %0, sp" : "=r"(top));
  for (int i = -PAINTED_WORDS; i < 0; i++) top[i] = PAINT;
  start = TIMER;
  const int status = net_run(ARGUMENTS);
  found.whole = TIMER - start;
  for (int i = -1; i >= -PAINTED_WORDS; i--)
    if (top[i] != PAINT) found.stack = -4 * i;
  found.layers = NET_LAYER_COUNT;
  write(1, &found, sizeof found);
  write(1, output, NET_OUTPUT_SIZE);
  return status;
}}
"""


@dataclass(frozen=True)
class Count:
    instructions: int
    layers: list[int]
    flash_bytes: int
    stack_bytes: int
    output: np.ndarray


def count(folder: Path, cpu: str, compiler: str, x: np.ndarray, by_layer: bool = False) -> Count:
    """Runs `net.c`, which has one int8 input and output. Timing a layer adds a few instructions."""
    (main := folder / "main.c").write_text(_MAIN)
    flags = ["-O2", *["-DNET_PROFILE"] * by_layer]
    written = run_on_board(cpu, [compiler, *flags], main, [folder / "net.c"], x.tobytes())
    known, whole, stack, layers = np.frombuffer(written, "<u4", 4).tolist()
    laps = np.frombuffer(written, "<u4", layers, offset=16).tolist()
    per_tick = 2 * _ROUNDS / known
    return Count(
        round(whole * per_tick),
        [round(ticks * per_tick) for ticks in laps],
        int(output_of(folder, "arm-none-eabi-size", "net.o").split()[6]),
        stack,
        np.frombuffer(written, np.int8, offset=16 + 4 * layers),
    )
