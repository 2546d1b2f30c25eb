// C that leans on the machine. Each function also has WORK, a run that it would gain by sharing.
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline, used))
#define SHOW(value) printf("%s = %lu\n", #value, (unsigned long)(value))

struct state {
    unsigned a, b, c, d;
};
typedef volatile struct state *State;
static struct state state = {1, 2, 3, 4};

#define WORK(s) \
    (s->a += s->b << 3, s->c ^= s->a >> 5, s->d += s->c * 9, s->b -= s->d ^ s->a, s->a ^= s->b >> 7, s->c += s->d << 2)

APART unsigned note(unsigned value) { return value * 3 + state.a; }

#define WORKER(name, number, ...) \
    __attribute__((__VA_ARGS__)) APART unsigned name(State s) { \
        WORK(s); \
        return note(number) + number; \
    }
WORKER(ordinary, 1)
WORKER(aligned_8, 2, aligned(8))
WORKER(between, 3)
WORKER(aligned_64, 4, aligned(64))
WORKER(seldom, 5, cold)
WORKER(aligned_16, 6, aligned(16))
WORKER(weak, 7, weak)
WORKER(early, 8, section(".text.early"), aligned(32))
unsigned other_name(State) __attribute__((alias("between")));

APART uintptr_t misalignment(unsigned (*volatile function)(State), unsigned alignment) {
    return ((uintptr_t)function & ~1) % alignment;
}

APART unsigned interprets(State s, const unsigned char *code) {
    static const void *const labels[] = {&&work, &&call, &&end};
    goto *labels[*code++];
work:
    WORK(s);
    goto *labels[*code++];
call:
    s->a += note(9);
    goto *labels[*code++];
end:
    return s->a;
}

APART unsigned interprets_by_distance(State s, const unsigned char *code) {
    static const int distances[] = {0, &&call - &&work, &&end - &&work};
    goto *(&&work + distances[*code++]);
work:
    WORK(s);
    goto *(&&work + distances[*code++]);
call:
    WORK(s);
    s->a += note(10);
    goto *(&&work + distances[*code++]);
end:
    return s->a;
}

APART unsigned switches(State s, int which) {
    switch (which) {
    case 0: WORK(s); return 3;
    case 1: WORK(s); return note(1);
    case 2: return note(s->a) + 1;
    case 3: s->d++;
    case 4: WORK(s); break;
    case 5: s->b++; WORK(s); s->c--; break;
    case 7: return note(7) * note(8);
    }
    return s->d;
}

extern unsigned missing(unsigned) __attribute__((weak));
#define ASKS(name, number) \
    APART unsigned name(State s) { \
        WORK(s); \
        if (missing) return missing(1) + missing(2) + missing(3) + missing(number); \
        return number; \
    }
ASKS(asks, 11)
ASKS(asks_too, 12)

unsigned __real_labs(unsigned);
APART unsigned __wrap_labs(unsigned value) {
    State s = &state;
    WORK(s);
    return __real_labs(value) + 1000;
}
static long (*volatile absolute)(long) = labs;

APART void *caller(void) { return __builtin_return_address(0); }
#define CALLS(name) \
    APART void *name(State s) { \
        WORK(s); \
        void *volatile address = caller(); \
        return address; \
    }
CALLS(calls)
CALLS(calls_too)
CALLS(calls_as_well)

APART unsigned allocates(State s, unsigned count, ...) {
    volatile unsigned room[count];
    va_list more;
    va_start(more, count);
    for (unsigned index = 0; index < count; index++) room[index] = va_arg(more, unsigned);
    WORK(s);
    return note(room[0]) + room[count - 1];
}

APART unsigned realigns(State s) {
    volatile unsigned room[3] __attribute__((aligned(64))) = {s->a};
    WORK(s);
    return note(room[0]) + misalignment((void *)room, 64);
}

#ifdef __riscv
#define FIXED "t0"
#define ADD_ONE "addi %0, %0, 1"
#define JUMP "j"
#define COUNT_DOWN "1: addi %0, %0, -1\nbnez %0, 1b"
#define TWICE "slli a0, a0, 1\n"
#define RETURN "ret"
#else
#define FIXED "lr"
#define ADD_ONE "add %0, %0, %1"
#define JUMP "b"
#define COUNT_DOWN ".syntax unified\n1: subs %0, #1\nbne 1b"
#define TWICE ".syntax unified\nlsls r0, r0, #1\n"
#define RETURN "bx lr"
#endif

// The register is the one that a call of shared code would overwrite.
APART unsigned fixes_register(State s, unsigned one) {
    register unsigned kept __asm__(FIXED) = s->a;
    __asm__ volatile(ADD_ONE : "+r"(kept) : "r"(one) : "memory");
    WORK(s);
    __asm__ volatile(ADD_ONE : "+r"(kept) : "r"(one) : "memory");
    return kept;
}

APART unsigned jumps_in_assembly(State s, unsigned count) {
    __asm__ volatile(COUNT_DOWN : "+r"(count) : : "cc");
    WORK(s);
    __asm__ goto(JUMP " %l0" : : : : over);
    WORK(s);
over:
    return count + s->a;
}

#define NAKED(name) \
    __attribute__((naked)) APART unsigned name(unsigned value) { __asm__(TWICE TWICE TWICE TWICE TWICE TWICE RETURN); }
NAKED(naked)
NAKED(naked_too)

// A table of places in the code, as for tracing or for recovery from faults.
extern const uintptr_t __start_marks[], __stop_marks[];
#define MARKS(name) \
    APART unsigned name(State s) { \
        WORK(s); \
        __asm__ volatile("1: nop\n.pushsection marks, \"a\"\n.balign 8\n.dc.a 1b\n.balign 8\n.popsection" : : : "memory"); \
        WORK(s); \
        return note(13) + 1; \
    }
MARKS(marked)
MARKS(marked_too)

APART float floats(State s, float one, float other) {
    WORK(s);
    return one > other ? one * 1.25f + note(1) : other / 3.5f - note(2);
}

APART double doubles(State s, double one) {
    WORK(s);
    return one * 1.000001 + (note(2) & 255) * 2.7182818;
}

// Start-up code needs `memcpy` too, also if this is moved to RAM.
APART unsigned copies(State s, unsigned size) {
    unsigned copy[4];
    WORK(s);
    memcpy(copy, (const void *)s, size);
    return copy[2];
}

static __thread unsigned of_thread = 5;
#define THREAD(name, number) \
    APART unsigned name(State s) { \
        WORK(s); \
        of_thread += note(of_thread) ^ number; \
        return of_thread; \
    }
THREAD(in_thread, 14)
THREAD(in_thread_too, 15)

int main(void) {
    static const unsigned char code[] = {0, 1, 1, 0, 2};
    State s = &state;
    SHOW(ordinary(s)), SHOW(aligned_8(s)), SHOW(other_name(s)), SHOW(aligned_64(s)), SHOW(seldom(s)), SHOW(weak(s));
    SHOW(misalignment(aligned_8, 8) + misalignment(aligned_16, 16) + misalignment(early, 32));
    SHOW(misalignment(aligned_64, 64));
    SHOW(interprets(s, code)), SHOW(interprets_by_distance(s, code));
    for (int which = -1; which < 9; which++) SHOW(switches(s, which));
    SHOW(asks(s)), SHOW(asks_too(s)), SHOW(absolute(-7));
    SHOW(calls(s) == calls_too(s)), SHOW(calls(s) == calls_as_well(s));
    SHOW(allocates(s, 3, 7, 8, 9)), SHOW(realigns(s));
    SHOW(fixes_register(s, 1)), SHOW(jumps_in_assembly(s, 5)), SHOW(naked(1)), SHOW(naked_too(3));
    SHOW(marked(s)), SHOW(marked_too(s));
    for (const uintptr_t *mark = __start_marks; mark < __stop_marks; mark += 8 / sizeof *mark)
        SHOW(*(const uint16_t *)(*mark & ~1));
    SHOW(floats(s, 2, 1) > 9), SHOW(floats(s, 1, 2) > 9), SHOW(doubles(s, 77));
    SHOW(copies(s, 12 + (s->a & 4))), SHOW(in_thread(s)), SHOW(in_thread_too(s));
    puts("the end");
    exit(0);
}
