/* Start-up code for qemu's MPS2 and MPS3 boards, with files through semihosting. */
#include <stdint.h>

/* The host's files behind descriptors 0 and 1. By default they are its terminal. */
#ifndef INPUT
#define INPUT ":tt"
#define OUTPUT ":tt"
#endif

enum { OPEN = 1, WRITE = 5, READ = 6, EXIT = 0x18, SUCCESS = 0x20026 };
static uintptr_t files[2];
extern char stack_top[];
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

/* qemu has loaded each section where it runs, so there is nothing to copy or to clear. */
void start(void) {
#ifdef __ARM_FP
  *(volatile uint32_t *)0xE000ED88 = 0xF00000; /* Allows floats and vectors. */
  __asm__ volatile("isb" : : : "memory");
#endif
  files[0] = semihost(OPEN, (uintptr_t[]){(uintptr_t)INPUT, 1, sizeof INPUT - 1});
  files[1] = semihost(OPEN, (uintptr_t[]){(uintptr_t)OUTPUT, 5, sizeof OUTPUT - 1});
  semihost(EXIT, main() ? 0 : (void *)SUCCESS);
}

__attribute__((section(".vectors"), used))
static const uintptr_t vectors[] = {(uintptr_t)stack_top, (uintptr_t)start, (uintptr_t)fail,
                                    (uintptr_t)fail};
