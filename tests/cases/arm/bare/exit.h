/* What a program needs to end with no C library: under QEMU's user mode, or by semihosting on a Cortex-M board. */
static inline __attribute__((noreturn)) void leave(int status) {
#if defined __aarch64__
    __asm__ volatile("mov x0, %0; mov x8, 93; svc 0" : : "r"((long)status));
#elif defined ON_BOARD
    enum { APPLICATION_EXIT = 0x20026 };
    __asm__ volatile("mov r1, %0; movs r0, #0x18; bkpt 0xab" : : "l"(status ? 0 : APPLICATION_EXIT) : "r0", "r1");
#else
    __asm__ volatile("mov r0, %0; movs r7, #1; svc 0" : : "l"(status) : "r0");
#endif
    __builtin_unreachable();
}
