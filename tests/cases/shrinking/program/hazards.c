// What a rewriting could break. WORK is a run that many functions have, so each of them would gain by sharing it.
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline, noipa))
struct state {
    unsigned a, b, c, d;
};
static struct state state = {1, 2, 3, 4};
volatile unsigned interrupts;

#define WORK(s) \
    (s->a += s->b << 3, s->c ^= s->a >> 5, s->d += s->c * 9, s->b -= s->d ^ s->a, s->a ^= s->b >> 7, s->c += s->d << 2)

APART unsigned note(unsigned value) { return value * 3 + 1; }

#define WORKER(name, number) \
    APART unsigned name(volatile struct state *s) { \
        WORK(s); \
        return note(number) + number; \
    }
WORKER(first, 1)
WORKER(second, 2)
WORKER(third, 3)
// Their addresses are compared.
WORKER(twin, 4)
WORKER(other_twin, 4)

// The start-up code copies `.data`. While flash is being written, this must not run any.
#define IN_RAM __attribute__((section(".data.routines,\"ax\",%progbits\n" COMMENT)))
#ifdef __riscv
#define COMMENT "#"
#else
#define COMMENT "@"
#endif
APART IN_RAM unsigned in_ram(volatile struct state *s, unsigned (*last)(unsigned)) {
    WORK(s);
    return last(5) + 5;
}

// The compiler sees that these change few registers, and keeps values in the others across the calls.
#define LEAF(name, number) \
    static __attribute__((noinline)) void name(volatile struct state *s) { \
        WORK(s); \
        s->d += number; \
    }
LEAF(leaf, 6)
LEAF(other_leaf, 7)

APART unsigned keeps_values(volatile struct state *s, volatile unsigned *v) {
    unsigned a = v[0], b = v[1], c = v[2], d = v[3], e = v[4], f = v[5], g = v[6], h = v[7], i = v[8], j = v[9];
    leaf(s);
    other_leaf(s);
    return (((a * 3 + b) * 5 + c) * 7 + d) * 9 + e + (((f * 3 + g) * 5 + h) * 7 + i) * 9 + j;
}

static jmp_buf escape;

APART void leave(volatile struct state *s, int value) {
    WORK(s);
    longjmp(escape, value);
}

APART int comes_back(volatile struct state *s) {
    int value = setjmp(escape);
    WORK(s);
    if (value < 3) leave(s, value + 1);
    return value;
}

static struct state of_handler = {5, 6, 7, 8};

#ifdef __riscv
#define ZICSR(text) ".option push\n.option arch, +zicsr\n" text "\n.option pop"
#define PENDING (*(volatile uint32_t *)0x2000000)

__attribute__((interrupt, aligned(4))) static void handler(void) {
    volatile struct state *s = &of_handler;
    WORK(s);
    PENDING = 0;
    interrupts++;
}

static void install_handler(void) {
    __asm__ volatile(ZICSR("csrw mtvec, %0\ncsrsi mie, 8\ncsrsi mstatus, 8") : : "r"(handler));
}

#define INTERRUPT() (PENDING = 1)
#else
static void handler(void) {
    volatile struct state *s = &of_handler;
    WORK(s);
    interrupts += note(0);
}

static void install_handler(void) {
    static void (*volatile vectors[16])(void) __attribute__((aligned(256)));
    vectors[14] = handler;
    *(volatile uintptr_t *)0xe000ed08 = (uintptr_t)vectors;
}

#define INTERRUPT() (*(volatile uint32_t *)0xe000ed04 = 1 << 28)
#endif

// It has values in all registers when the interrupt comes.
APART unsigned is_interrupted(volatile unsigned *v) {
    unsigned a = v[0], b = v[1], c = v[2], d = v[3], e = v[4], f = v[5], g = v[6], h = v[7], i = v[8], j = v[9];
    unsigned before = interrupts;
    INTERRUPT();
    while (interrupts == before) continue;
    return (((a * 3 + b) * 5 + c) * 7 + d) * 9 + e + (((f * 3 + g) * 5 + h) * 7 + i) * 9 + j;
}

unsigned slide(unsigned skipped);

int main(void) {
    static volatile unsigned values[] = {11, 13, 17, 19, 23, 29, 31, 37, 41, 43};
    unsigned (*volatile twins[])(volatile struct state *) = {twin, other_twin};
    printf("%u\n", first(&state) + second(&state) + third(&state) + twins[0](&state) + twins[1](&state));
    printf("twins %s\n", twins[0] == twins[1] ? "are one" : "differ");
    printf("%u %u\n", in_ram(&state, note), keeps_values(&state, values));
    printf("%d\n", comes_back(&state));
    install_handler();
    printf("%u %u\n", is_interrupted(values), is_interrupted(values + 0));
    printf("%u %u %u\n", slide(0), slide(5), slide(23));
    printf("%u %u %u\nthe end\n", interrupts, state.a, of_handler.a);
    exit(0);
}
