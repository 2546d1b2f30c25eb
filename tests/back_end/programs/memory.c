/* Stack frames of every kind, packed structs and bit-fields, block copies, varargs and atomics. */
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define KEEP __attribute__((noinline))
static volatile int five = 5;

KEEP static void dump(const void *bytes, unsigned size) {
  unsigned hash = 0;
  while (size--) hash = hash * 31 + ((const unsigned char *)bytes)[size];
  printf("%x\n", hash);
}

KEEP static long long sum(int count, ...) {
  va_list first, second;
  va_start(first, count);
  va_copy(second, first);
  long long total = 0;
  for (int index = 0; index < count; index++) total = total * 3 + (index % 2 ? va_arg(first, long long) : va_arg(first, int));
  total += va_arg(second, int);
  va_end(first), va_end(second);
  return total;
}

KEEP static void large_frame(int a, int b, int c, int d, int e, int f, int g, long long split, int on_stack, ...) {
  int small = a + b + c + d + e + f + g, huge[30000], large[600];
  _Alignas(256) char aligned[10] = "aligned";
  va_list rest;
  va_start(rest, on_stack);
  for (int index = 0; index < 30000; index++) huge[index] = large[index % 600] = index * small + split;
  huge[29999] = on_stack, large[599] = va_arg(rest, long long);
  va_end(rest);
  dump(huge, sizeof huge), dump(large, sizeof large), dump(aligned, sizeof aligned), dump(&small, sizeof small);
  char *volatile address = aligned;
  printf("%d\n", (int)((uintptr_t)address % 256));
}

KEEP static void moving_stack(int count) {
  char fixed[3000];
  memset(fixed, count, sizeof fixed);
  for (int round = 1; round < 20000; round++) {
    int sized[count * 1000 + round % 3];
    sized[count] = round;
    if (round % 9000 == 0) printf("%lld\n", sum(7, sized[count], 2LL, 3, 4LL, 5, 6LL, 7));
  }
  char *volatile taken = __builtin_alloca_with_align(count * 7, 512);
  memset(taken, 9, count * 7);
  printf("%lld %d\n", sum(7, 1, 2LL, 3, 4LL, 5, -6LL, 7), (int)((uintptr_t)taken % 64));
  dump(taken, count * 7), dump(fixed, sizeof fixed);
}

struct __attribute__((packed)) record { char tag; long long wide; short half; unsigned a : 3; long long b : 61; int c : 19; unsigned long long d : 45; };
struct distant { char gap[5000]; int first; short second; char more[70000]; long long third; };

KEEP static void update(struct record *record, struct distant *distant) {
  record->wide = record->wide * 3 + record->half--, record->a += 5, record->b -= record->c, record->c = -record->d, record->d ^= record->b;
  distant->first += record->c, distant->second -= 3, distant->third += distant->first + distant->second;
}

#define COPIES(T, n) { T to[40], from[40]; for (int i = 0; i < 40; i++) to[i] = i, from[i] = i * five; \
  memcpy(to + 1, from, n); memmove(to + 2, to + 1, n); memmove(from, from + 1, n); memset(from + 20, five, n); memset(to + 20, 0xa5, n); \
  dump(to, sizeof to), dump(from, sizeof from); }

/* What libatomic would give, which is enough without threads. */
#define ATOMICS(T, n) \
  T load##n(volatile void *cell, int order) __asm__("__atomic_load_" #n); \
  T load##n(volatile void *cell, int order) { return printf("%d ", order), *(volatile T *)cell; } \
  T add##n(volatile void *cell, T value, int order) __asm__("__atomic_fetch_add_" #n); \
  T add##n(volatile void *cell, T value, int order) { return printf("%d ", order), (*(volatile T *)cell += value) - value; } \
  _Bool swap##n(volatile void *cell, T *seen, T value, int success, int failure) __asm__("__atomic_compare_exchange_" #n); \
  _Bool swap##n(volatile void *cell, T *seen, T value, int success, int failure) { \
    printf("%d %d ", success, failure); \
    return *(volatile T *)cell == *seen ? *(volatile T *)cell = value, 1 : (*seen = *(volatile T *)cell, 0); }
ATOMICS(unsigned long long, 8)

KEEP static int called_from_here(void *caller) { return (uintptr_t)__builtin_return_address(0) - (uintptr_t)caller < 20000; }

int main(void) {
  large_frame(1, 2, 3, 4, 5, 6, five, 0x100000003, 8, 9LL);
  moving_stack(five);
  static struct record records[2] = {{1, -2, 3, 4, -5, 6, 7}, {8, 1LL << 40, -1, 7, 1LL << 59, -200000, 1LL << 44}};
  static struct distant distant;
  for (int round = 0; round < 6; round++) update(records + round % 2, &distant), dump(records, sizeof records);
  dump(&distant, sizeof distant);
  COPIES(char, 3) COPIES(char, 8) COPIES(short, 7) COPIES(int, 15) COPIES(int, 32) COPIES(long long, 100)
  static unsigned long long cell = 1ULL << 33, expected;
  printf("%llx\n", __atomic_fetch_add(&cell, five, __ATOMIC_RELEASE));
  for (int round = 0; round < 2; round++) printf("%d\n", __atomic_compare_exchange_n(&cell, &expected, 7, 0, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  printf("%llx %llx %d\n", __atomic_load_n(&cell, __ATOMIC_ACQUIRE), expected, called_from_here(main));
  return 0;
}
