/* Every atomic operation, on each lane of a word. With PLAIN, the same without atomics. */
#include <stdint.h>
#include <stdio.h>

#ifdef PLAIN
#define UPDATE(name, order, result) ({ __typeof__(*cell) old = *cell; *cell = result; old; })
#define EXCHANGE(expected, order) (*cell == *expected ? *cell = value, 1 : (*expected = *cell, 0))
#define STORE_AND_LOAD(store, load) (*cell = value)
#else
#define UPDATE(name, order, result) __atomic_##name(cell, value, __ATOMIC_##order)
#define EXCHANGE(expected, order) __atomic_compare_exchange_n(cell, expected, value, 0, __ATOMIC_##order, __ATOMIC_RELAXED)
#define STORE_AND_LOAD(store, load) (__atomic_store_n(cell, value, __ATOMIC_##store), __atomic_load_n(cell, __ATOMIC_##load))
#endif

static uint32_t state = 1;
static uint32_t next(void) { return state ^= state << 13, state ^= state >> 17, state ^= state << 5; }

#define SHOW(expression) { value = next(); int given = expression; printf("%x %x\n", given, (unsigned)memory.word); }
#define TRY(T) \
  for (unsigned lane = 0; lane < 4 / sizeof(T); lane++) { \
    union { uint32_t word; T lanes[4 / sizeof(T)]; } memory = {next()}; \
    T *cell = &memory.lanes[lane], value, seen = *cell; \
    SHOW(EXCHANGE(&seen, SEQ_CST)) SHOW(EXCHANGE(&seen, ACQUIRE)) SHOW(seen) SHOW(EXCHANGE(&seen, RELAXED)) \
    SHOW(UPDATE(exchange_n, ACQUIRE, value)) SHOW(UPDATE(fetch_add, SEQ_CST, old + value)) \
    SHOW(UPDATE(fetch_sub, RELAXED, old - value)) SHOW(UPDATE(fetch_and, ACQ_REL, old & value)) \
    SHOW(UPDATE(fetch_or, RELEASE, old | value)) SHOW(UPDATE(fetch_xor, SEQ_CST, old ^ value)) \
    SHOW(UPDATE(fetch_nand, SEQ_CST, ~(old & value))) \
    SHOW(UPDATE(fetch_max, SEQ_CST, old > value ? old : value)) SHOW(UPDATE(fetch_min, RELAXED, old < value ? old : value)) \
    SHOW(STORE_AND_LOAD(RELEASE, ACQUIRE)) SHOW(STORE_AND_LOAD(SEQ_CST, SEQ_CST)) \
  }

int main(void) {
  for (int round = 0; round < 8; round++) {
    TRY(int8_t) TRY(uint8_t) TRY(int16_t) TRY(uint16_t) TRY(int32_t) TRY(uint32_t)
  }
  return 0;
}
