/* Linked into every program: prints how many instructions ran. QEMU must count them as nanoseconds, with -icount 0. */
#include <stdint.h>
#include <stdio.h>

#ifdef __riscv
static void start_clock(void) {}

static unsigned long instructions(void) {
  unsigned long count;
  __asm__ volatile(".option push\n.option arch, +zicsr\ncsrr %0, minstret\n.option pop" : "=r"(count));
  return count;
}
#else
/* The first timer of the MPS2 board counts down at 25 MHz. */
#define TIMER ((volatile uint32_t *)0x40000000)
static void start_clock(void) { TIMER[2] = -1, TIMER[0] = 1; }
static unsigned long instructions(void) { return -TIMER[1] * 40; }
#endif

static unsigned long at_start;

__attribute__((constructor)) static void start(void) {
  start_clock();
  at_start = instructions();
}

__attribute__((destructor)) static void report(void) { printf("gauge %lu\n", instructions() - at_start); }
