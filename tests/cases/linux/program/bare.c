/* Runs its own resolvers, as the start-up code of a static program does. */
typedef unsigned long word;

#if defined __arm__ || defined __i386__
extern const struct { word *place, info; } start[] __asm__("__rel_iplt_start"), end[] __asm__("__rel_iplt_end");
#define RESOLVER(entry) *entry->place
#else
extern const struct { word *place, info, addend; } start[] __asm__("__rela_iplt_start"),
    end[] __asm__("__rela_iplt_end");
#define RESOLVER(entry) entry->addend
#endif

static int chosen(void) { return 9; }
static void *choose(void) { return chosen; }
int indirect(void) __attribute__((ifunc("choose")));
static int own(void) __attribute__((ifunc("choose")));
int (*volatile pointer)(void) = indirect;

__attribute__((used)) static int run(void) {
    for (__auto_type entry = start; entry != end; entry++) *entry->place = ((word (*)(void))RESOLVER(entry))();
    return indirect() + own() + pointer() != 27 || pointer != indirect;
}

__asm__(".text; .globl _start; .type _start, %function; _start:"
#if defined __x86_64__
        "call run; mov %eax, %edi; mov $60, %eax; syscall");
#elif defined __i386__
        "call run; mov %eax, %ebx; mov $1, %eax; int $0x80");
#elif defined __aarch64__
        "bl run; mov x8, 93; svc 0");
#elif defined __arm__
        "bl run; mov r7, #1; svc 0");
#else
        ".option push; .option norelax; lla gp, __global_pointer$; .option pop; call run; li a7, 93; ecall");
#endif
