/* Each function says whether it runs in RAM. */
#define IS_IN_RAM ({ unsigned here; __asm__ volatile("auipc %0, 0" : "=r"(here)); here >= 0x80100000; })

__attribute__((noinline)) static int helper(void) { return IS_IN_RAM; }
__attribute__((noinline)) int erase_flash(void) { return IS_IN_RAM + helper(); }
int small(void) { return IS_IN_RAM; }
