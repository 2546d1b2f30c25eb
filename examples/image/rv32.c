// QEMU's `virt` board.
#include "firmware.h"

__attribute__((naked, section(".start"))) void reset(void) { __asm__("la sp, stack_top; tail start"); }

void put(char letter) { *(volatile char *)0x10000000 = letter; }

void leave(bool works) {
    for (;;) *(volatile uint32_t *)0x100000 = works ? 0x5555 : 0x13333;
}
