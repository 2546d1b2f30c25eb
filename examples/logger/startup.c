/* The vector table, start-up code, and a console through the debugger's semihosting. */

#include <stdint.h>
#include <string.h>

extern char data_start[], data_end[], data_image[], bss_start[], bss_end[], stack_top[];

int main(void);
void SysTick_Handler(void);

enum { WRITE_CHARACTER = 3, EXIT = 0x18, NORMAL_END = 0x20026, ERROR_END = 0x20023 };

static void ask_debugger(uint32_t operation, uintptr_t argument) {
    register uint32_t r0 __asm__("r0") = operation;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void print(const char *text) {
    for (; *text; text++)
        ask_debugger(WRITE_CHARACTER, (uintptr_t)text);
}

void Reset_Handler(void) {
    memcpy(data_start, data_image, data_end - data_start);
    memset(bss_start, 0, bss_end - bss_start);
    ask_debugger(EXIT, main() == 0 ? NORMAL_END : ERROR_END);
}

void Fault_Handler(void) { ask_debugger(EXIT, ERROR_END); }

__attribute__((section(".vectors"), used)) static const void *const vectors[16] = {
    stack_top, Reset_Handler, Fault_Handler, Fault_Handler, [15] = SysTick_Handler,
};
