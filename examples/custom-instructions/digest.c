/* Rotations, byte swaps and bit counts, as hashes and allocators have them. It runs under qemu-riscv32. */
#include <stdint.h>

void print(const char *text, unsigned length);

static uint32_t rotate(uint32_t word, unsigned amount) { return word >> amount | word << (32 - amount); }

/* One round in the style of SHA-256. */
uint32_t mix(uint32_t e, uint32_t f, uint32_t g, uint32_t big_endian_word) {
  uint32_t sigma = rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25);
  return sigma + (f & ~g) + __builtin_bswap32(big_endian_word);
}

unsigned size_class(uint32_t size) { return 32 - __builtin_clz(size | 1); }

unsigned bits_set(const uint32_t *bitmap, unsigned word) { return __builtin_popcount(bitmap[word]); }

int main(void) {
  static uint32_t history[64];
  uint32_t digest = 0x6a09e667;
  for (uint32_t round = 0; round < 1000; round++) {
    history[round % 64] = digest;
    digest = mix(digest, round, digest >> 3, history[round * 7 % 64]) + size_class(digest) + bits_set(history, round % 64);
  }
  char text[9];
  for (int digit = 0; digit < 8; digit++) text[digit] = "0123456789abcdef"[digest >> (28 - 4 * digit) & 15];
  text[8] = '\n';
  print(text, sizeof text);
  return 0;
}
