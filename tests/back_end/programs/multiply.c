/* Products, quotients and shifts of 64-bit numbers, on every pair of edge values and on random ones. */
#include <stdint.h>
#include <stdio.h>

#define OPERATION(name, expression) __attribute__((noinline)) int64_t name(int64_t a, int64_t b) { return expression; }
OPERATION(f, a * b)
OPERATION(signed_words, (int64_t)(int32_t)a * (int32_t)b)
OPERATION(unsigned_words, (uint64_t)(uint32_t)a * (uint32_t)b)
OPERATION(mixed_words, (int64_t)(int32_t)a * (int64_t)(uint32_t)b)
OPERATION(by_constants, a * 10 + b * -7 + a * 0x100000001 + (int32_t)b * 1000003)
OPERATION(quotients, (b == 0 || b == -1 ? 0 : a / b ^ a % b) + a / 8 + a % 16 + (uint64_t)a / 10)
OPERATION(shifts, (uint64_t)a << (b & 63) ^ a >> (b >> 6 & 63) ^ (uint64_t)a >> (b >> 12 & 63))
OPERATION(overflows, __builtin_mul_overflow(a, b, &a) + 2 * __builtin_mul_overflow((uint64_t)a, b, &b) + a + b)

int main(void) {
  static int64_t (*const operations[])(int64_t, int64_t) = {f, signed_words, unsigned_words, mixed_words, by_constants, quotients, shifts, overflows};
  static const int64_t edges[] = {0, 1, -1, 2, INT32_MAX, INT32_MIN, UINT32_MAX, 1LL << 31, 1LL << 32, -(1LL << 32), INT64_MAX, INT64_MIN};
  for (int index = 0; index < 8; index++) {
    for (int pair = 0; pair < 144; pair++) printf("%d %llx\n", index, operations[index](edges[pair / 12], edges[pair % 12]));
    uint64_t state = 88172645463325252, hash = 0;
    for (int trial = 0; trial < 10000; trial++) {
      uint64_t previous = state;
      state ^= state << 13, state ^= state >> 7, state ^= state << 17;
      hash = (hash << 5 | hash >> 59) ^ operations[index](previous, (int64_t)state >> trial % 64);
    }
    printf("%d %llx\n", index, hash);
  }
  return 0;
}
