// Start-up code for a Cortex-M3. The program works if its variables have their values and `main` returns 0.
typedef void (*Function)(void);
extern volatile unsigned data_image[], data_start[], data_end[], bss_start[], bss_end[];
extern Function init_start[], init_end[];
extern char stack_top[];
int main(void);

static volatile unsigned copied = 0x12345678, cleared;

static void leave(int works) {
    register unsigned operation __asm__("r0") = 0x18, reason __asm__("r1") = works ? 0x20026 : 0x20023;
    __asm__ volatile("bkpt 0xab" : : "r"(operation), "r"(reason));
}

static void fault(void) { leave(0); }

__attribute__((weak)) void SVC_Handler(void) {}

void reset(void) {
    // An unaligned word then faults, as it always does on a Cortex-M0.
    *(volatile unsigned *)0xe000ed14 |= 8;
    __asm__ volatile("dsb; isb");
    for (volatile unsigned *from = data_image, *to = data_start; to < data_end;) *to++ = *from++;
    for (volatile unsigned *to = bss_start; to < bss_end;) *to++ = 0;
    for (Function *constructor = init_start; constructor < init_end; constructor++) (*constructor)();
    leave(main() == 0 && copied == 0x12345678 && cleared == 0);
}

__attribute__((section(".vectors"), used)) static const Function vectors[12] = {
    (Function)stack_top, reset, fault, fault, [11] = SVC_Handler};

// Three bytes, so that the constants end between two words.
const char version[3] __attribute__((aligned(1))) = "1.0";
