/* A Linux process without a C library. It exits with status 0 when its data is as it should be. */
static void leave(long status) {
#if defined __riscv
    __asm__ volatile("mv a0, %0; li a7, 93; ecall" ::"r"(status));
#elif defined __arm__
    __asm__ volatile("mov r0, %0; movs r7, #1; svc 0" ::"r"(status));
#elif defined __aarch64__
    __asm__ volatile("mov x0, %0; mov x8, 93; svc 0" ::"r"(status));
#else
    __asm__ volatile("syscall" ::"a"(60), "D"(status));
#endif
}

extern void (*__init_array_start[])(void), (*__init_array_end[])(void);
extern char _edata[], __bss_start[], _end[];
volatile int given = 5, zeroed[2000];
const char *volatile text = "text";

__attribute__((constructor)) static void multiply(void) { given *= 3; }
__attribute__((constructor(101))) static void add(void) { given += 2; }

#ifdef __x86_64__
__attribute__((force_align_arg_pointer))
#endif
void _start(void) {
#ifdef __riscv
    __asm__ volatile(".option push; .option norelax; la gp, __global_pointer$; .option pop" ::: "memory");
#endif
    for (void (**constructor)(void) = __init_array_start; constructor != __init_array_end; constructor++) (*constructor)();
    char *volatile bounds[] = {(char *)&given, _edata, __bss_start, (char *)zeroed, (char *)&zeroed[1999], _end};
    for (int i = 0; i < 5; i++)
        if (bounds[i] > bounds[i + 1]) leave(2);
    leave(given != 21 || zeroed[1999] != 0 || text[1] != 'e');
}
