// Switches of several sizes, literals and long branches, in one section. Prints a checksum through Linux.

#define STEP(n) x = (x ^ (x >> ((n) % 13 + 1))) + 0x9e3779b9u * ((n) + 1);
#define CASE(n) case n: STEP(n) if (x & 4) break; x += n; continue;
#define SHORT(n) case n: x = (x << ((n) % 5)) - n; break;
#define FOUR(f, n) f(n) f(n + 1) f(n + 2) f(n + 3)
#define SIXTEEN(f, n) FOUR(f, n) FOUR(f, n + 4) FOUR(f, n + 8) FOUR(f, n + 12)

static __attribute__((noinline)) unsigned small(unsigned x, unsigned choice) {
    switch (choice) { FOUR(SHORT, 0) FOUR(SHORT, 4) SHORT(8) }
    return x ? x : 0xdeadbeef;
}

static __attribute__((noinline)) unsigned medium(unsigned x) {
    for (unsigned round = 0; round < 20; round++) {
        switch (round) { SIXTEEN(CASE, 0) }
        x = small(x, round);
    }
    return x;
}

static __attribute__((noinline)) unsigned large(unsigned x) {
    for (unsigned round = 0; round < 50; round++) {
        switch (round) { SIXTEEN(CASE, 0) SIXTEEN(CASE, 16) SIXTEEN(SHORT, 32) }
        if (x & 1) { FOUR(STEP, 3) FOUR(STEP, 7) } else x = medium(x);
    }
    return x;
}

static inline __attribute__((always_inline)) void linux_call(long number, long first, void *second, long third) {
#ifdef __riscv
    register long a asm("a0") = first, b asm("a1") = (long)second, c asm("a2") = third, n asm("a7") = number;
    asm volatile("ecall" : "+r"(a) : "r"(b), "r"(c), "r"(n) : "memory");
#else
    register long a asm("r0") = first, b asm("r1") = (long)second, c asm("r2") = third, n asm("r3") = number;
    asm volatile("mov ip, r7; mov r7, r3; svc 0; mov r7, ip" : "+r"(a) : "r"(b), "r"(c), "r"(n) : "ip", "memory");
#endif
}

#ifdef __riscv
enum { WRITE = 64, EXIT = 93 };
#else
enum { WRITE = 4, EXIT = 1 };
#endif

void _start(void) {
    unsigned x = 1;
    for (unsigned round = 0; round < 40; round++) x = large(x + round);
    char text[8];
    for (int digit = 0; digit < 8; digit++) text[digit] = 'a' + (x >> 4 * digit & 15);
    linux_call(WRITE, 1, text, 8);
    for (;;) linux_call(EXIT, 0, 0, 0);
}
