// A preemptive scheduler, whose tasks run the C library. Its ticks come at uneven times, so they land all over the shared
// code, and each overwrites what lies below the stack pointer.
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TASKS 3
#define WORDS 1024
#define ROUNDS 60

static uint32_t stacks[TASKS][WORDS] __attribute__((aligned(16)));
static uint32_t *saved[TASKS + 1];
static volatile unsigned ticks, results[TASKS], is_done[TASKS];
static void next_tick(unsigned delay);

static int compare(const void *one, const void *other) { return strcmp(one, other); }

static void task(unsigned number) {
    unsigned hash = number;
    for (unsigned round = 0; round < ROUNDS; round++) {
        char texts[4][32];
        for (int index = 0; index < 4; index++)
            snprintf(texts[index], 32, "%.*e", index + 3, log(hash % 9973 + index + 2.5) * sin(round + 1));
        qsort(texts, 4, 32, compare);
        hash = hash * 31 + (unsigned)fabs(strtod(texts[round % 4], 0) * 1000) + strtoul(texts[0] + 3, 0, 16);
    }
    results[number] = hash, is_done[number] = 1;
    for (;;) {}
}

// The last context is that of `main`.
__attribute__((used)) uint32_t *schedule(uint32_t *stack) {
    static unsigned current = TASKS;
    saved[current] = stack;
    do current = (current + 1) % (TASKS + 1);
    while (current < TASKS ? is_done[current] : !(is_done[0] && is_done[1] && is_done[2]));
    next_tick(++ticks * 7 % 23);
    return saved[current];
}

#ifdef __riscv
#define ZICSR(text) ".option push\n.option arch, +zicsr\n" text "\n.option pop\n"
#define EACH_REGISTER(op) ".irp n, 1,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n" \
    op " x\\n, 4 * \\n(sp)\n.endr\n"

__attribute__((naked, aligned(4))) static void handler(void) {
    __asm__("addi sp, sp, -128\n" EACH_REGISTER("sw") ZICSR("csrr a0, mepc") "sw a0, 0(sp)\nmv a0, sp\ncall schedule\n"
            "mv sp, a0\nlw a0, 0(sp)\n" ZICSR("csrw mepc, a0") EACH_REGISTER("lw") "addi sp, sp, 128\nmret");
}

static void next_tick(unsigned delay) { *(volatile uint64_t *)0x2004000 = *(volatile uint64_t *)0x200bff8 + 30 + delay; }

static void create(unsigned number) {
    uint32_t *frame = saved[number] = stacks[number] + WORDS - 32;
    frame[0] = (uintptr_t)task, frame[10] = number;
}

static void start(void) {
    __asm__ volatile(ZICSR("csrw mtvec, %0\ncsrs mie, %1\ncsrsi mstatus, 8") : : "r"(handler), "r"(1 << 7));
}
#else
#define SYSTICK ((volatile uint32_t *)0xe000e010)

__attribute__((naked)) static void handler(void) {
    __asm__("push {r3-r11, lr}\nmov r0, sp\nbl schedule\nmov sp, r0\npop {r3-r11, pc}");
}

static void next_tick(unsigned delay) { SYSTICK[1] = 40 + delay; }

static void create(unsigned number) {
    uint32_t *frame = saved[number] = stacks[number] + WORDS - 18;
    frame[9] = 0xfffffff9, frame[10] = number, frame[16] = (uintptr_t)task & ~1, frame[17] = 1 << 24;
}

static void start(void) {
    static void (*volatile vectors[16])(void) __attribute__((aligned(256)));
    vectors[15] = handler;
    *(volatile uintptr_t *)0xe000ed08 = (uintptr_t)vectors;
    SYSTICK[0] = 7;
}
#endif

int main(void) {
    for (unsigned number = 0; number < TASKS; number++) create(number);
    next_tick(0);
    start();
    while (ticks == 0) continue;
    printf("%u %u %u\n%s\n", results[0], results[1], results[2], ticks > 1000 ? "the end" : "too few ticks");
    exit(0);
}
