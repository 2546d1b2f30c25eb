/* Gives variables their first values, by the table that INIT_TABLE puts in a linker script. Made by `tsugi setup`.
 *
 * Link this file, and call `void tsugi_init_memory(void)` once from start-up code, before any variable is used. It needs
 * a stack, on RISC-V also `gp`, and nothing else: no header, no library and no data. The linker leaves out each routine
 * that its table does not name.
 */

typedef __SIZE_TYPE__ Size;
typedef __UINTPTR_TYPE__ Address;
typedef unsigned char Byte;
typedef __UINT32_TYPE__ __attribute__((may_alias)) Word;

/* Stores are volatile, so that the compiler cannot turn a loop into a call of memcpy or memset. */
typedef void Routine(volatile Byte *to, const Byte *from, Size size);

/* One with no routine ends the table. */
struct Entry {
    Routine *routine;
    Byte *to;
    const Byte *from;
    Size size;
};

/* A stack protector or a profiler would use variables that have no values yet. */
#if __has_attribute(no_stack_protector)
#define PLAIN no_stack_protector, no_instrument_function
#else
#define PLAIN no_instrument_function
#endif
#define FUNCTION(name) __attribute__((PLAIN, noinline, section(".text." #name))) void name

#ifdef __cplusplus
extern "C" {
#endif

extern const struct Entry __tsugi_init_table[];
Routine __tsugi_copy, __tsugi_clear, __tsugi_unpack_zeros, __tsugi_unpack_lz;
void tsugi_init_memory(void);

FUNCTION(tsugi_init_memory)(void) {
    for (const struct Entry *entry = __tsugi_init_table; entry->routine; entry++)
        entry->routine(entry->to, entry->from, entry->size);
    /* Some of it may be code. Cleaning a data cache that is already on is left to the caller. */
#if defined __aarch64__ || __ARM_ARCH + 0 >= 7 || __ARM_ARCH_PROFILE + 0 == 'M'
    __asm__ volatile("dsb sy\n\tisb" : : : "memory");
#elif defined __riscv_zifencei
    __asm__ volatile("fence.i" : : : "memory");
#else
    __asm__ volatile("" : : : "memory");
#endif
}

FUNCTION(__tsugi_copy)(volatile Byte *to, const Byte *from, Size size) {
    Size done = 0;
    if (((Address)to | (Address)from) % sizeof(Word) == 0)
        for (; size - done >= sizeof(Word); done += sizeof(Word))
            *(volatile Word *)(volatile void *)(to + done) = *(const Word *)(const void *)(from + done);
    for (; done != size; done++) to[done] = from[done];
}

FUNCTION(__tsugi_clear)(volatile Byte *to, const Byte *from, Size size) {
    volatile Byte *end = to + size;
    (void)from;
    while (to != end) {
        if ((Address)to % sizeof(Word) == 0 && (Size)(end - to) >= sizeof(Word)) {
            *(volatile Word *)(volatile void *)to = 0;
            to += sizeof(Word);
        } else {
            *to++ = 0;
        }
    }
}

/* Each piece has a count of literals, a count of zeros, and the literals. */
FUNCTION(__tsugi_unpack_zeros)(volatile Byte *to, const Byte *from, Size size) {
    for (volatile Byte *end = to + size; to != end;) {
        volatile Byte *zeros = to + from[0], *next = zeros + from[1];
        for (from += 2; to != next; to++) *to = to < zeros ? *from++ : 0;
    }
}

/* Seven bits in each byte, the highest first. The top bit says that another byte follows. */
static __inline__ __attribute__((PLAIN, always_inline)) Size read_number(const Byte **from) {
    Size number = 0;
    Byte byte;
    do {
        byte = *(*from)++;
        number = number << 7 | (byte & 127u);
    } while (byte & 128u);
    return number;
}

/* Each sequence has a byte with two counts, literals, and the distance to earlier output that is repeated. */
FUNCTION(__tsugi_unpack_lz)(volatile Byte *to, const Byte *from, Size size) {
    for (volatile Byte *end = to + size; to != end;) {
        Size token = *from++, count = token >> 4;
        const volatile Byte *earlier;
        if (count == 15) count += read_number(&from);
        for (; count; count--) *to++ = *from++;
        if (to == end) break;
        count = token & 15;
        if (count == 15) count += read_number(&from);
        earlier = to - read_number(&from);
        for (count += 2; count; count--) *to++ = *earlier++;
    }
}

#ifdef __cplusplus
}
#endif
