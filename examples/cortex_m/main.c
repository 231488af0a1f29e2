/* Tests the model, runs it on a ramp of floats, and prints its outputs and its layers' times. */
#include <string.h>
#include <unistd.h>

#define NET_FLOAT_HELPERS
#include "net.h"

#define SYSTICK ((volatile uint32_t *)0xE000E010)
enum { CONTROL, RELOAD, CURRENT, TICK_MASK = 0xFFFFFF, ON_THE_CORE_CLOCK = 5 };

static _Alignas(NET_ARENA_ALIGNMENT) uint8_t arena[NET_ARENA_BYTES];
static uint32_t started, ticks[NET_LAYER_COUNT];

void net_before_layer(int layer) {
  (void)layer;
  started = SYSTICK[CURRENT];
}

void net_after_layer(int layer) { ticks[layer] = (started - SYSTICK[CURRENT]) & TICK_MASK; }

static void print(const char *text) { write(1, text, strlen(text)); }

static void print_number(int32_t number) {
  if (number < 0) print("-");
  if (number / 10) print_number(number < 0 ? -(number / 10) : number / 10);
  write(1, &"9876543210123456789"[9 + number % 10], 1);
}

int main(void) {
  SYSTICK[RELOAD] = TICK_MASK;
  SYSTICK[CONTROL] = ON_THE_CORE_CLOCK;

  const int status = net_self_test(arena);
  print("self-test: "), print_number(status), print("\n");
  if (status != 0) return 1;

  NET_INPUT_TYPE *const input = (NET_INPUT_TYPE *)(arena + NET_INPUT_OFFSET);
  for (int i = 0; i < NET_INPUT_SIZE; i++) input[i] = net_quantize_input(i / 64.0f);
  if (net_run(arena) != 0) return 1;

  const NET_OUTPUT_TYPE *const output = (NET_OUTPUT_TYPE *)(arena + NET_OUTPUT_OFFSET);
  print("outputs, in thousandths:");
  for (int i = 0; i < NET_OUTPUT_SIZE; i++)
    print(" "), print_number((int32_t)(net_dequantize_output(output[i]) * 1000));
  print("\n");

  static const char *const names[] = NET_LAYER_NAMES;
  for (int layer = 0; layer < NET_LAYER_COUNT; layer++)
    print_number(ticks[layer]), print(" ticks: "), print(names[layer]), print("\n");
  return 0;
}
