// QEMU's `mps2-an385` board.
#include "firmware.h"

#define UART_DATA (*(volatile uint32_t *)0x40004000)
#define UART_STATE (*(volatile uint32_t *)0x40004004)
#define UART_CONTROL (*(volatile uint32_t *)0x40004008)
#define UART_DIVIDER (*(volatile uint32_t *)0x40004010)

extern char stack_top[];

void reset(void) {
    UART_DIVIDER = 16;
    UART_CONTROL = 1;
    start();
}

__attribute__((section(".start"), used)) static const struct {
    void *stack;
    void (*reset)(void);
} vectors = {stack_top, reset};

void put(char letter) {
    while (UART_STATE & 1) {}
    UART_DATA = (uint8_t)letter;
}

// Semihosting ends QEMU.
void leave(bool works) {
    register uint32_t operation __asm__("r0") = 0x18, reason __asm__("r1") = works ? 0x20026 : 0x20023;
    for (;;) __asm__ volatile("bkpt 0xab" : : "r"(operation), "r"(reason));
}
