/* A preemptive scheduler for Cortex-M: two tasks on painted stacks, a tick, and an interrupt nested in the tick. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define PAINT 0xa5c3e187u
#define WORDS 1024
#define REGISTER(address) (*(volatile uint32_t *)(address))
#define USE(bytes) do { volatile char room[bytes]; room[0] = 0; (void)room[0]; } while (0)

struct work { void (*run)(void); volatile int rounds; };
static struct task { uint32_t *saved; } tasks[2];
struct task *current;
static uint32_t stacks[3][WORDS] __attribute__((aligned(8)));
static volatile int ticks;

static void filter(void) { volatile char room[900]; room[0] = 0; for (int at = ticks; ticks == at;) room[1]++; }
static void format(void) { char text[32]; snprintf(text, sizeof text, "%d", ticks); }
static struct work filtering = {filter, 0}, formatting = {format, 0};

static unsigned used(int stack) {
  int word = 0;
  while (stacks[stack][word] == PAINT) word++;
  return 4 * (WORDS - word);
}

void worker(void *argument) {
  for (struct work *work = argument;; work->rounds++) work->run();
}

void monitor(void *unused) {
  while (filtering.rounds < 3) formatting.run();
  __asm__ volatile("cpsid i");
  printf("%u %u %u\n", used(0), used(1), used(2));
  _Exit(0);
}

static void create(int number, void (*entry)(void *), void *argument) {
  uint32_t *frame = stacks[number] + WORDS - 8;
  frame[0] = (uint32_t)argument, frame[6] = (uint32_t)entry & ~1u, frame[7] = 1 << 24;
  tasks[number].saved = frame - 8;
}

void schedule(void) { current = &tasks[current == tasks]; }

__attribute__((naked)) void pend_sv(void) {
  __asm__("ldr r1, =current\nldr r2, [r1]\ncbz r2, 1f\nmrs r0, psp\nstmdb r0!, {r4-r11}\nstr r0, [r2]\n"
          "1: push {r1, lr}\nbl schedule\npop {r1, lr}\nldr r2, [r1]\nldr r0, [r2]\nldmia r0!, {r4-r11}\nmsr psp, r0\n"
          "orr lr, #4\nbx lr\n.ltorg");
}

void uart(void) { USE(300); }

void tick(void) {
  volatile char room[200];
  room[0] = ticks++;
  REGISTER(0xe000e200) = 1; /* Pends the more urgent interrupt. */
  __asm__ volatile("dsb\nisb");
  REGISTER(0xe000ed04) = 1 << 28;
  room[1] = 0;
}

void fault(void) { _Exit(1); }

extern char __data_start[], __data_end[], __data_source[];

void reset(void) {
  for (char *to = __data_start, *from = __data_source; to < __data_end;) *to++ = *from++;
  for (uint32_t *word = stacks[0]; word < stacks[2] + WORDS - 16; word++) *(volatile uint32_t *)word = PAINT;
  create(0, worker, &filtering);
  create(1, monitor, 0);
  REGISTER(0xe000ed20) = 0x80ff0000, REGISTER(0xe000e100) = 1;
  REGISTER(0xe000e014) = 20000, REGISTER(0xe000e010) = 7;
  for (;;) {}
}

__attribute__((used, section(".text.init.enter"), aligned(128))) void *const __interrupt_vector[] = {
    stacks[2] + WORDS, reset, fault, fault, [14] = pend_sv, tick, uart};
