// Start-up code for Cortex-M, RISC-V and AArch64. The program works if `main` returns 0.
void tsugi_init_memory(void);
int main(void);

void leave(int works) {
    volatile unsigned long block[2];
    block[0] = works ? 0x20026 : 0x20023;
    block[1] = 0;
    unsigned long reason = sizeof(long) == 8 ? (unsigned long)block : block[0];
#if defined __thumb__
    register unsigned long operation __asm__("r0") = 0x18, argument __asm__("r1") = reason;
    __asm__ volatile("bkpt 0xab" : : "r"(operation), "r"(argument) : "memory");
#elif defined __riscv
    register unsigned long operation __asm__("a0") = 0x18, argument __asm__("a1") = reason;
    __asm__ volatile(".balign 16\n.option push\n.option norvc\nslli x0, x0, 31\nebreak\nsrai x0, x0, 7\n.option pop"
                     : : "r"(operation), "r"(argument) : "memory");
#else
    register unsigned long operation __asm__("x0") = 0x18, argument __asm__("x1") = reason;
    __asm__ volatile("hlt 0xf000" : : "r"(operation), "r"(argument) : "memory");
#endif
    for (;;) {}
}

__attribute__((weak)) void reset(void) {
#if defined __thumb__
    // An unaligned word then faults, as it always does on a Cortex-M0.
    *(volatile unsigned *)0xe000ed14 |= 8;
#endif
    tsugi_init_memory();
    leave(main() == 0);
}
