// Runs each of PROGRAMS, and gives up on one that is still running after `patience` microseconds. Under QEMU's -icount
// that is a number of instructions, whatever the load of the host.
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

extern char patience[];
static jmp_buf next_program;

__attribute__((aligned(4), used)) void give_up(void) { longjmp(next_program, 1); }

#ifdef __riscv
#define TIME (*(volatile uint64_t *)0x200bff8)
#define ALARM (*(volatile uint64_t *)0x2004000)
#define ZICSR(text) ".option push\n.option arch, +zicsr\n" text "\n.option pop"

static void start_timer(uintptr_t microseconds) {
    ALARM = TIME + microseconds * 10;
    __asm__ volatile(ZICSR("csrw mtvec, %0\ncsrs mie, %1\ncsrsi mstatus, 8") : : "r"(give_up), "r"(1 << 7));
}

static void stop_timer(void) { __asm__ volatile(ZICSR("csrci mstatus, 8")); }
#else
#define SYSTICK ((volatile uint32_t *)0xe000e010)

// Replaces the stacked pc and xPSR.
__attribute__((naked)) static void handler(void) {
    __asm__("ldr r0, =give_up\nsub r0, #1\nstr r0, [sp, #24]\nldr r0, =1 << 24\nstr r0, [sp, #28]\nbx lr\n.ltorg");
}

static void start_timer(uintptr_t microseconds) {
    static void (*volatile vectors[16])(void) __attribute__((aligned(256)));
    // Some programs fault on a packed member.
    vectors[3] = vectors[15] = handler;
    *(volatile uintptr_t *)0xe000ed08 = (uintptr_t)vectors;
    SYSTICK[1] = microseconds * 25;
    SYSTICK[2] = 0;
    SYSTICK[0] = 7;
}

static void stop_timer(void) { SYSTICK[0] = 0; }
#endif

static void attempt(int seed, int (*program)(void)) {
    printf("%d ", seed);
    if (setjmp(next_program) == 0) {
        start_timer((uintptr_t)patience);
        program();
    } else {
        puts("does not finish");
    }
    stop_timer();
}

int main(void) {
#define PROGRAM(seed) \
    int program_##seed(void); \
    attempt(seed, program_##seed);
    PROGRAMS
    puts("the end");
    exit(0);
}
