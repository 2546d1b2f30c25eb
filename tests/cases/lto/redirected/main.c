// Each bit of the result is a call or a read that went to the wrong definition.
int sense(void), filter(void), replaced(void), listed(void), sense_twice(void), through_other(void);
extern int limit;
int (*volatile pointer)(void) = sense;
int wrong_results(void) {
    int results[] = {sense() - 111, pointer() - 111, through_other() - 111, filter() - 1111, sense_twice() - OWN_CALLS,
                     replaced() - 7, listed() - 7, limit - 7};
    int wrong = 0;
    for (int index = 0; index < 8; index++) wrong |= (results[index] != 0) << index;
    return wrong;
}
#ifdef __x86_64__
__attribute__((force_align_arg_pointer)) void _start(void) { __asm__ volatile("syscall" : : "a"(60), "D"(wrong_results())); }
#endif
