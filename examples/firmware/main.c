#include <stdint.h>

extern volatile char uart;
extern volatile uint32_t power_control;
extern char data_start[], data_image[];

volatile uint32_t initialised = 0xc0ffee;
volatile uint32_t constructed;
volatile uint64_t dividend = 0x123456789abcdef0;

__attribute__((constructor)) static void construct(void) { constructed += 1; }

static void print(const char *text) {
    while (*text) uart = *text++;
}

static void report(const char *what, uint32_t value) {
    print(what);
    print(" 0x");
    for (int shift = 28; shift >= 0; shift -= 4) uart = "0123456789abcdef"[value >> shift & 15];
    print("\n");
}

/* Ends QEMU with this exit status. */
void power_off(int status) {
    for (;;) power_control = status ? status << 16 | 0x3333 : 0x5555;
}

int main(void) {
    print("Hello from a firmware that tsugi linked.\n");
    report("  main runs at        ", (uintptr_t)main);
    report("  .data is stored at  ", (uintptr_t)data_image);
    report("  and was copied to   ", (uintptr_t)data_start);
    /* The 64-bit division comes from libgcc. */
    int is_right = initialised == 0xc0ffee && constructed == 1 && dividend / initialised == 0x182598c350;
    print(is_right ? "Data, constructors and library calls all work.\n" : "Something is wrong.\n");
    return !is_right;
}
