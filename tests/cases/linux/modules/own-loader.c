// A program that relocates itself from a table of any form, and exits with 0 if its pointers are then right.
#include <elf.h>
typedef unsigned long word;
#pragma GCC visibility push(hidden)
extern word _DYNAMIC[];
extern char __ehdr_start[];

enum { ANDROID_REL = 0x6000000f, ANDROID_RELA = 0x60000011, RELR_SIZE = 35, RELR = 36 };
enum { SHARES_INFO = 1, SHARES_STEP = 2, SHARES_ADDEND = 4, HAS_ADDENDS = 8 };

static char bytes[64];
#define FOUR(n) bytes + n, bytes + n + 1, bytes + n + 2, bytes + n + 3
static char *volatile row[] = {FOUR(0), FOUR(4), FOUR(8), FOUR(12), FOUR(16), FOUR(20), FOUR(24), FOUR(28)};
static volatile struct {
    char *high, gap[300], *low, *none, *text;
} scattered = {bytes + 63, "", bytes + 1, 0, "some text" + 5};

static word tag(word wanted) {
    for (word *entry = _DYNAMIC; *entry; entry += 2)
        if (*entry == wanted) return entry[1];
    return 0;
}

static word take(unsigned char **at) {
    word value = 0, shift = 0, byte;
    do {
        byte = *(*at)++;
        value |= (byte & 127) << shift;
        shift += 7;
    } while (byte & 128);
    return shift < 8 * sizeof value && byte & 64 ? value | -1ul << shift : value;
}

static void relocate(word offset, int has_addend, word addend) {
    word *place = (word *)(__ehdr_start + offset);
    *place = (word)__ehdr_start + (has_addend ? addend : *place);
}

static void plain(word start, word size, int has_addends) {
    for (word *entry = (word *)(__ehdr_start + start); size; entry += 2 + has_addends) {
        relocate(entry[0], has_addends, entry[1 + has_addends]);
        size -= (2 + has_addends) * sizeof(word);
    }
}

static void android(word start, int has_addends) {
    if (!start) return;
    unsigned char *at = (unsigned char *)__ehdr_start + start + 4;
    word left = take(&at), offset = take(&at), addend = 0;
    while (left) {
        word count = take(&at), flags = take(&at), step = flags & SHARES_STEP ? take(&at) : 0;
        if (flags & SHARES_INFO) take(&at);
        if (!(flags & HAS_ADDENDS)) addend = 0;
        else if (flags & SHARES_ADDEND) addend += take(&at);
        for (; count; count--, left--) {
            offset += flags & SHARES_STEP ? step : take(&at);
            if (!(flags & SHARES_INFO)) take(&at);
            if ((flags & (HAS_ADDENDS | SHARES_ADDEND)) == HAS_ADDENDS) addend += take(&at);
            relocate(offset, has_addends, addend);
        }
    }
}

static void bitmaps(word start, word size) {
    word next = 0;
    for (word *entry = (word *)(__ehdr_start + start); size; entry++, size -= sizeof(word)) {
        word bits = *entry & 1 ? *entry >> 1 : 1, count = *entry & 1 ? 8 * sizeof(word) - 1 : 1;
        if (!(*entry & 1)) next = *entry;
        for (; count; count--, bits >>= 1, next += sizeof(word))
            if (bits & 1) relocate(next, 0, 0);
    }
}

static void leave(word status) {
#if __x86_64__
    asm volatile("syscall" ::"a"(60), "D"(status));
#elif __i386__
    asm volatile("int $0x80" ::"a"(1), "b"(status));
#elif __aarch64__
    asm volatile("mov x0, %0; mov x8, 93; svc 0" ::"r"(status));
#elif __arm__
    asm volatile("mov r0, %0; mov r7, #1; svc 0" ::"r"(status));
#else
    asm volatile("mv a0, %0; li a7, 93; ecall" ::"r"(status));
#endif
}

void _start(void) {
    plain(tag(DT_REL), tag(DT_RELSZ), 0);
    plain(tag(DT_RELA), tag(DT_RELASZ), 1);
    android(tag(ANDROID_REL), 0);
    android(tag(ANDROID_RELA), 1);
    bitmaps(tag(RELR), tag(RELR_SIZE));
    int wrong = scattered.high != bytes + 63 || scattered.low != bytes + 1 || scattered.none || scattered.text[1] != 'e';
    for (int index = 0; index < 32; index++) wrong |= row[index] != bytes + index;
    leave(wrong);
}
