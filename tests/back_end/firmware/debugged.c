#include "board.h"

enum mode { IDLE = -1, BUSY = 4 };
struct sensor { const char *name; enum mode mode; unsigned gain : 3; int bias : 5; short history[3]; struct sensor *next; };
struct sensor sensor = {"probe", BUSY, 5, -3, {1, 2, 3}, &sensor};
volatile int total = 1000, input = 7;
volatile long long wide = 0x100000002;

__attribute__((noinline)) int record(int sample, long long stamp) {
  static int count;
  total += sample; /* BREAK */
  total += stamp >> 32;
  total += ++count + (int)stamp;
  return total;
}

static inline __attribute__((always_inline)) int scale(int raw) {
  int scaled = raw * 4;
  int result = record(scaled, wide); /* INLINED CALL */
  total ^= result + scaled + raw;
  return total;
}

__attribute__((noinline)) int measure(int channel) {
  volatile char buffer[4] = "abc";
  print("measuring\n");
  int value = scale(channel + 1); /* OUTER CALL */
  print("measured\n");
  return value + channel + buffer[1];
}

int main(void) {
  int first = measure(input); /* MAIN CALL */
  sensor.mode = IDLE;
  return first + measure(input) == sensor.history[input & 1];
}
