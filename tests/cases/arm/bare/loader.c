/* Loads `module.so` as a small operating system would, binds its calls lazily, and runs it. */
#include "exit.h"

typedef unsigned word;
struct segment { word type, offset, address, load_address, file_size, memory_size, flags, alignment; };
struct relocation { word offset, info; };
struct symbol { word name, value, size; unsigned char info, other; unsigned short section; };
enum { PLTRELSZ = 2, PLTGOT = 3, STRTAB = 5, SYMTAB = 6, REL = 17, RELSZ = 18, JMPREL = 23, TAGS };
enum { ABS32 = 2, GLOB_DAT = 21, JUMP_SLOT = 22, RELATIVE = 23 };

extern const unsigned char file[];
__asm__(".pushsection .rodata; .balign 4; file: .incbin \"module.so\"; .popsection");

static volatile unsigned char memory[0x2000] __attribute__((aligned(16)));
static word tags[TAGS], bindings;
#define AT(offset) ((void *)(memory + (offset)))

static int host_add(int a, int b, int c, int d) { return a + 10 * b + 100 * c + 1000 * d; }
static int host_negate(int a) { return -a; }

static word value_of(word info) {
    const struct symbol *symbol = (struct symbol *)AT(tags[SYMTAB]) + (info >> 8);
    const char *name = AT(tags[STRTAB] + symbol->name);
    return symbol->section ? (word)AT(symbol->value) : name[5] == 'a' ? (word)host_add : (word)host_negate;
}

__attribute__((used)) static word bind(word *slot, word *third_slot) {
    if (third_slot != (word *)AT(tags[PLTGOT]) + 2) leave(2);
    bindings++;
    return *slot = value_of(((struct relocation *)AT(tags[JMPREL]))[slot - third_slot - 1].info);
}

/* The PLT has pushed lr. */
__attribute__((naked)) static void resolve(void) {
    __asm__("push {r0-r4}; mov r0, ip; mov r1, lr; bl bind; mov ip, r0; ldr r0, [sp, #20]; mov lr, r0;"
            "pop {r0-r4}; add sp, #4; bx ip");
}

static void relocate(const struct relocation *table, word size) {
    for (; size; size -= sizeof *table, table++) {
        word *place = AT(table->offset), type = table->info & 0xff;
        if (type == RELATIVE || type == JUMP_SLOT) *place += (word)memory;
        else if (type == ABS32) *place += value_of(table->info);
        else if (type == GLOB_DAT) *place = value_of(table->info);
        else leave(3);
    }
}

void _start(void) {
    const struct segment *segment = (void *)(file + *(word *)(file + 28));
    for (int count = *(unsigned short *)(file + 44); count--; segment++) {
        for (word at = 0; segment->type == 1 && at < segment->file_size; at++)
            memory[segment->address + at] = file[segment->offset + at];
        for (const word *tag = (void *)(file + segment->offset); segment->type == 2 && *tag; tag += 2)
            if (*tag < TAGS) tags[*tag] = tag[1];
    }
    relocate(AT(tags[REL]), tags[RELSZ]);
    relocate(AT(tags[JMPREL]), tags[PLTRELSZ]);
    ((word *)AT(tags[PLTGOT]))[2] = (word)resolve;
    __asm__ volatile("mov r9, %0" : : "r"(AT(tags[PLTGOT])) : "memory");
    int (*entry)(void) = AT(*(word *)(file + 24));
    leave(!(entry() == -4321 && entry() == -4322 && bindings == 2));
}
