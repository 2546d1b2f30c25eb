// Start-up code for Cortex-M, RISC-V and AArch64. The program works if `main` returns 0, the guard below the stack is
// whole, and the run has used at least half of the stack.
extern volatile char data_image[], data_start[], data_end[], bss_end[], guard[], stack_bottom[], stack_top[];
int main(void);

static inline __attribute__((always_inline)) void leave(int works) {
    static unsigned long block[2];
    block[0] = works ? 0x20026 : 0x20023;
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

void reset(void) {
    for (volatile char *from = data_image, *to = data_start; to < data_end;) *to++ = *from++;
    for (volatile char *to = data_end; to < bss_end;) *to++ = 0;
    // The last 64 bytes hold this function's own frame.
    for (volatile char *to = guard; to < stack_top - 64;) *to++ = 0x5a;
    int works = main() == 0;
    volatile char *deepest = guard;
    while (*deepest == 0x5a) deepest++;
    leave(works && deepest >= stack_bottom && deepest - stack_bottom <= stack_top - deepest);
}

#if defined __thumb__
__asm__(".section .vectors, \"a\"\n.word stack_top, _start\n"
        ".section .text.entry, \"ax\"\n.globl _start\n.type _start, %function\n_start: bl reset\nb .\n.text");
#elif defined __riscv
__asm__(".section .text.entry, \"ax\"\n.globl _start\n_start: lla sp, stack_top\ntail reset\n.text");
#else
__asm__(".section .text.entry, \"ax\"\n.globl _start\n_start: mov x0, 3 << 20\nmsr cpacr_el1, x0\nisb\n"
        "ldr x0, =stack_top\nmov sp, x0\nb reset\n.text");
#endif
