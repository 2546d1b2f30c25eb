/* Switches, computed gotos, tail calls, loops with two entries, and longjmp under register pressure. */
#include <setjmp.h>
#include <stdio.h>

#define KEEP __attribute__((noinline))
static volatile int seed = 3;
KEEP static int note(int value) { return printf("%d ", value), value * seed; }

KEEP int classify(int value) {
  switch (value) {
  case -3: return note(1);
  case -2: note(2);
  case -1: return note(3) + 1;
  case 1: return note(4) * 3;
  case 2 ... 5: return note(5) - 2;
  case 7: return -note(6);
  case 1000: case 1001: case 1003: return note(7) / 2;
  case -2147483647 - 1: return note(8) | 1;
  case 2147483647: return note(9) ^ 5;
  default: return 0;
  }
}

KEEP int classify_wide(unsigned long long value) {
  switch (value) {
  case 0: return note(1);
  case 1ULL << 32: return note(2) + 1;
  case (1ULL << 32) + 1: return note(3) + 2;
  case -1ULL: return note(4) + 3;
  default: return 9;
  }
}

KEEP int interpret(const unsigned char *code) {
  static const void *const handlers[] = {&&add, &&twice, &&swap, &&stop};
  static const int distances[] = {&&add - &&add, &&twice - &&add, &&swap - &&add, &&stop - &&add};
  int a = 1, b = 2, kept;
  goto *handlers[*code++];
add:
  a += b;
  goto *(&&add + distances[*code++]);
twice:
  b = note(b * 2);
  goto *handlers[*code++];
swap:
  kept = a, a = b, b = kept;
  goto *handlers[*code++];
stop:
  return a * 1000 + b;
}

KEEP int two_entries(int count) {
  int sum = 0, trips = (count + 3) / 4;
  switch (count % 4) {
  case 0: do { sum += note(count--);
  case 3: sum ^= count--;
  case 2: sum *= 3, count--;
  case 1: sum -= count--;
          } while (--trips > 0);
  }
  return sum;
}

KEEP int odd(unsigned value);
KEEP int even(unsigned value) { return value ? odd(value - 1) : 1; }
KEEP int odd(unsigned value) { return value ? even(value - 1) : 0; }
KEEP int through(int (*function)(unsigned), unsigned value) { return function(note(value)); }
KEEP signed char narrow(int value) { return note(value); }
KEEP unsigned char narrow_again(int value) { return narrow(value); }

static jmp_buf escape;
KEEP static void leave(int value) { if (value) longjmp(escape, 1); }
#define EACH(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16) X(17) X(18) X(19)
#define BEFORE(n) int before##n = note(n);
#define AFTER(n) int after##n = note(100 + n);
#define SHOW_BEFORE(n) note(before##n);
#define SHOW_AFTER(n) note(after##n);

/* The values from before are dead on the first path, whose own values could take their spill slots. */
KEEP void jump_back(void) {
  EACH(BEFORE)
  if (setjmp(escape) == 0) {
    EACH(AFTER)
    EACH(SHOW_AFTER)
    leave(seed);
    return;
  }
  EACH(SHOW_BEFORE)
}

int main(void) {
  for (int value = -5; value < 1006; value += value == 9 ? 990 : 1) printf("%d\n", classify(value));
  printf("%d\n", classify(-2147483647 - 1));
  printf("%d\n", classify(2147483647));
  for (int index = 0; index < 9; index++) printf("%d\n", classify_wide((index / 3 - 1LL) * (1LL << 32) + index % 3 - 1));
  printf("%d\n", interpret((const unsigned char[]){0, 1, 2, 0, 0, 2, 1, 0, 3}));
  for (int count = 1; count < 10; count++) printf("%d\n", two_entries(count));
  printf("%d\n", even(1001 * seed) + through(odd, 7));
  printf("%d\n", narrow_again(-seed));
  jump_back();
  puts("");
  return 0;
}
