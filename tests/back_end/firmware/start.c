/* Start-up code and a console for QEMU's virt machine, with no assembler and no library. */
#include "board.h"

int main(void);

void print(const char *text) {
  while (*text) *(volatile char *)0x10000000 = *text++;
}

__attribute__((used)) static void run(void) {
  enum { PASS = 0x5555, FAIL = 0x13333 };
  *(volatile unsigned *)0x100000 = main() ? FAIL : PASS;
}

__attribute__((naked, section(".start"))) void _start(void) {
  __asm__(".option push\n"
          ".option norelax\n"
          "la gp, __global_pointer$\n"
          ".option pop\n"
          "la sp, stack_top\n"
          "call run\n"
          "1: wfi\n"
          "j 1b");
}
