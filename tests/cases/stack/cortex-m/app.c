// Firmware with two interrupts, a task, a recursion if WALKS is defined, and a routine in RAM.
#ifndef LINE
#define LINE 64
#endif
#define OWN __attribute__((noinline))
typedef void (*Handler)(void);
struct node { struct node *left, *right; };

extern char stack_top[];
struct node *volatile tree;
volatile int port;

OWN void put(volatile char *text) { port = text[port]; }
OWN void log_line(void) { volatile char line[LINE]; put(line); }
OWN int walk(struct node *node) { return node ? walk(node->left) * 3 ^ walk(node->right) : 1; }

void SysTick_Handler(void) { volatile char ticks[16]; put(ticks); }
void UART_IRQHandler(void) { log_line(); port = 0; }

void worker(int argument) { volatile char job[200]; for (;;) put(job + argument); }
OWN void start_task(void (*task)(int)) { *(void (*volatile *)(int))0x40000000 = task; }

static const char keys[] = {1, 7, 3, 9, 4};
__attribute__((section(".ramfunc"))) OWN void unlock(int index) { port = keys[index]; }
__attribute__((section(".ramfunc"))) OWN void wait(void) { while (port) {} }
__attribute__((section(".ramfunc"))) OWN void erase(void) { unlock(port); wait(); }

OWN int main(void) {
    start_task(worker);
    log_line();
    erase();
#ifdef WALKS
    port = walk(tree);
#endif
    return 0;
}

void Reset_Handler(void) { for (;;) main(); }

__attribute__((section(".vectors"), used)) static const Handler vectors[] = {
    (Handler)stack_top, Reset_Handler, [15] = SysTick_Handler, UART_IRQHandler};
