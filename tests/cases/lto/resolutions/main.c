int weak_in_ir(void), weak_in_native(void), from_native(void), wrapped(void), __real_wrapped(void), alias(void), member(void);
extern int absent(void) __attribute__((weak));
int common, initialised;
__attribute__((weak)) int weak_in_both(void) { return 1; }
int __wrap_wrapped(void) { return __real_wrapped() + 1; }
int for_native(void) { return common; }
__attribute__((force_align_arg_pointer)) void _start(void) {
    common = 1;
    int results[] = {weak_in_ir(), weak_in_native(), from_native(), wrapped(), alias(), member(), initialised, !absent}, wrong = 0;
    for (int index = 0; index < 8; index++) wrong |= (results[index] != 1) << index;
    __asm__ volatile("syscall" : : "a"(60), "D"(wrong));
}
