/* What has no bound. */
volatile int count;
void fill(char *buffer) { buffer[count] = 0; }
int walk(int depth) { volatile int local = depth; return depth ? walk(depth - 1) ^ local : 0; }
void variable(void) { char buffer[count]; __asm__ volatile("" ::"r"(buffer) : "memory"); }
void rom(void) { ((void (*)(void))0x1fff1ff1)(); count++; }
void bootloader(void) { (*(void (*volatile *)(void))0x08004004)(); count++; }

#ifdef __riscv
#define MOVE "mv"
#define UNKNOWN ".insn 4, 0x0000000b"
#elif defined __arm__
#define MOVE "mov"
#define UNKNOWN ".word 0x12345678"
#else
#define MOVE "mov"
#define UNKNOWN ".inst 0x043f57ff" /* addvl sp, sp, #-1 */
#endif
void switches(void *stack) { __asm__ volatile(MOVE " sp, %0" ::"r"(stack)); }
void custom(void) { __asm__ volatile(UNKNOWN); }
int main(void) { return 0; }
