/* Soft float in all three widths: arithmetic, every comparison, conversions, classes and libm's intrinsics. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static void show(const void *value, int size) {
  while (size--) printf("%02x", ((const unsigned char *)value)[size]);
  putchar(' ');
}

#define SHOW(T, expression) { T result = expression; if (result != result) printf("nan "); else show(&result, sizeof result); }
#define CHECK(name, T, S, TINY) \
  __attribute__((noinline)) void name##_pair(T a, T b) { \
    SHOW(T, a + b) SHOW(T, a - b) SHOW(T, a * b + a) SHOW(T, a / b) SHOW(T, -a) SHOW(T, __builtin_copysign##S(a, b)) \
    printf("%d%d%d%d%d%d%d%d%d%d%d%d\n", a == b, a != b, a < b, a <= b, a > b, a >= b, !(a < b), !(a <= b), !(a > b), !(a >= b), \
           __builtin_isunordered(a, b), __builtin_islessgreater(a, b)); \
  } \
  __attribute__((noinline)) void name##_one(T a) { \
    SHOW(float, a) SHOW(double, a) SHOW(long double, a) SHOW(T, __builtin_fabs##S(a)) \
    if (a > -100 && a < 100) printf("%d %lld %d ", (int)a, (long long)(a * 1e15f), (signed char)a); \
    if (a >= 0 && a < 4) printf("%u %llu ", (unsigned)(a * 1e9f), (unsigned long long)(a * 4e18f)); \
    printf("%d %d%d%d%d%d\n", __builtin_fpclassify(0, 1, 2, 3, 4, a), !!__builtin_isnan(a), !!__builtin_isinf(a), \
           !!__builtin_isfinite(a), !!__builtin_isnormal(a), !!__builtin_signbit(a)); \
  } \
  void name(void) { \
    static volatile T values[] = {0, -0.0, 1, -2.5, 3.75, 1e30, TINY, TINY / 4, -TINY / 4, INFINITY, -INFINITY, NAN}; \
    static volatile long long integers[] = {0, -1, 200, 0x80000001, 0x7fffffffffffffff, -0x123456789abcdef}; \
    for (int index = 0; index < 144; index++) name##_pair(values[index / 12], values[index % 12]); \
    for (int index = 0; index < 12; index++) name##_one(values[index]); \
    for (int index = 0; index < 6; index++) { \
      long long n = integers[index]; \
      SHOW(T, n) SHOW(T, (unsigned long long)n) SHOW(T, (int)n) SHOW(T, (unsigned)n) SHOW(T, (signed char)n) SHOW(T, (unsigned short)n) \
    } \
  }
CHECK(single, float, f, FLT_MIN)
CHECK(twice, double, , DBL_MIN)
CHECK(quadruple, long double, l, LDBL_MIN)

int main(void) {
  single(), twice(), quadruple();
  volatile double x = -7.625, y = 2;
  double whole;
  int exponent;
  SHOW(double, floor(x)) SHOW(double, ceil(x)) SHOW(double, trunc(x)) SHOW(double, round(x)) SHOW(double, rint(x)) SHOW(double, sqrt(y))
  SHOW(double, fmin(x, y)) SHOW(float, fmaxf(x, y)) SHOW(double, fmod(x, y)) SHOW(double, pow(y, x)) SHOW(float, sinf(x) + cosf(x))
  SHOW(double, frexp(x, &exponent)) SHOW(double, modf(x, &whole)) SHOW(double, ldexp(whole, exponent)) SHOW(double, __builtin_powi(x, exponent))
  double _Complex z = x + y * 1.0i;
  z = z * z / (z + 1);
  SHOW(double, __real__ z) SHOW(double, __imag__ z)
  printf("%ld %lld %.3f\n", lround(x), llrint(x), x);
  return 0;
}
