/* The timer interrupts a computation that keeps every register busy, and then wakes the core from `wfi`. */
#include "board.h"

enum { TIMER = 1 << 7, ENABLE = 1 << 3, VECTORED = 1, TIMER_CAUSE = 0x80000007 };
static volatile unsigned *const now = (unsigned *)0x200bff8, *const alarm = (unsigned *)0x2004000;
static volatile unsigned ticks, calls, seed = 1;

#define EACH(step) step(a, b) step(b, c) step(c, d) step(d, e) step(e, f) step(f, g) step(g, h) step(h, i) step(i, j) step(j, k) \
  step(k, l) step(l, m) step(m, n) step(n, o) step(o, p) step(p, q) step(q, r) step(r, s) step(s, t) step(t, a)
#define DECLARE(own, next) unsigned own = seed + #own[0];
#define STIR(own, next) own += next ^ next >> 3;
#define SUM(own, next) +own

__attribute__((noinline)) static unsigned churn(int rounds) {
  EACH(DECLARE)
  while (rounds--) { EACH(STIR) }
  return 0 EACH(SUM);
}

__attribute__((interrupt, used)) static void on_timer(void) {
  if (CSR_READ(mcause) == TIMER_CAUSE && churn(1)) ticks++;
  alarm[0] = *now + 37;
}

/* It makes no call, so it saves only what it uses. */
__attribute__((interrupt, used)) static void on_exception(void) {
  calls++;
  CSR_WRITE(mepc, CSR_READ(mepc) + 4);
}

__attribute__((naked, aligned(64))) static void vectors(void) {
  __asm__(".option push; .option norvc; j on_exception; j .; j .; j .; j .; j .; j .; j on_timer; .option pop");
}

int main(void) {
  unsigned undisturbed = churn(5000);
  CSR_WRITE(mtvec, (unsigned)vectors | VECTORED);
  alarm[1] = 0;
  alarm[0] = *now + 37;
  CSR_SET(mie, TIMER);
  CSR_SET(mstatus, ENABLE);
  print(churn(5000) == undisturbed && ticks > 20 ? "computed\n" : "disturbed\n");
  for (unsigned until = ticks + 3; ticks < until;) __asm__ volatile("wfi");
  CSR_CLEAR(mstatus, ENABLE);
  print("woken\n");
  __asm__ volatile("ecall; ecall; fence.i" ::: "memory");
  print(calls == 2 ? "called\n" : "not called\n");
  return 0;
}
