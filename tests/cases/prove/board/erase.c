// QEMU's flash can be written, so `erase` really wipes it while it works, and then puts it back. Whatever of its code
// or constants has stayed in flash is gone meanwhile.
#define APART __attribute__((noinline))
#ifdef __SIZEOF_INT128__
typedef unsigned __int128 Wide;
#else
typedef unsigned long long Wide;
#endif

extern volatile char flash[], flash_end[];
static volatile char saved[32 << 10];
volatile unsigned seven = 7;
const char *volatile greeting = "variables point to constants";
static const unsigned short primes[] = {2, 3, 5, 7, 11, 13, 17, 19, 23};

APART static unsigned sum(const char *text) {
    unsigned total = 0;
    while (*text) total += *text++;
    return total;
}

APART static unsigned deep(unsigned number) {
    volatile char room[600];
    for (unsigned index = 0; index < sizeof room; index++) room[index] = 1;
    return room[number] + primes[number];
}

APART static unsigned divide(unsigned number) { return ((Wide)number << 40) / ((Wide)seven << 36); }

APART static unsigned choose(unsigned number) {
    switch (number) {
    case 2: return seven + 1;
    case 3: return seven * 3;
    case 4: return seven ^ 9;
    case 5: return seven << 2;
    case 6: return seven - 4;
    case 7: return sum(seven == 7 ? "shared" : "another");
    case 8: return seven | 64;
    default: return 0;
    }
}

static unsigned (*const steps[])(unsigned) = {deep, divide, choose};

APART unsigned erase(volatile char *start, unsigned size) {
    for (unsigned index = 0; index < size; index++) saved[index] = start[index], start[index] = -1;
    unsigned total = sum(greeting);
    for (unsigned index = 0; index < seven - 4; index++) total += steps[index](seven);
    for (unsigned index = 0; index < size; index++) start[index] = saved[index];
    return total;
}

APART unsigned stays_in_flash(void) { return sum(greeting) + 20 + 16 + sum("shared"); }

int main(void) {
    volatile char *volatile start = flash;
    return erase(start, flash_end - start) != stays_in_flash();
}
