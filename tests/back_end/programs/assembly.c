/* The constraints, clobbers and labels of inline assembly. */
#include <stdio.h>

#define KEEP __attribute__((noinline))
int table[4] = {10, 20, 30, 40};
static volatile int three = 3;

static inline __attribute__((always_inline)) int sum_to(int count) {
  int sum;
  __asm__("li %0, 0\n1: add %0, %0, %1 # a comment\n addi %1, %1, -1; bnez %1, 1b; j .Lend%=; unimp\n.Lend%=:" : "=&r"(sum), "+r"(count));
  return sum;
}

KEEP static int crowded(int a, int b, int c, int d) {
  int product = a * b, difference = c - d;
  __asm__ volatile("li a0, 1; li a1, 1; li a2, 1; li a3, 1; li t0, 1; li t1, 1; li s1, 1; li ra, 1"
                   ::: "a0", "a1", "a2", "a3", "t0", "t1", "s1", "ra", "memory");
  return a + b + c + d + product * difference;
}

KEEP static int in_given_registers(int first, int second) {
  register int a1 __asm__("a1") = first, a0 __asm__("a0") = second, t0 __asm__("t0");
  __asm__("sub t0, a1, a0; slli a0, a0, 4" : "+r"(a0), "=r"(t0) : "r"(a1));
  return a0 * 100 + t0 + first;
}

KEEP static int through_memory(int *cell) {
  int local = three, seen;
  __asm__("lw %0, %2; sw %0, %1" : "=&r"(seen), "=m"(*cell) : "m"(local));
  __asm__("lw t0, %0; addi t0, t0, 1; sw t0, %0" : "+m"(table[2]) :: "t0");
  return seen + *cell + table[2];
}

KEEP static int with_constants(int value) {
  int *address;
  __asm__("add%i1 %0, %0, %1; add %0, %0, %z2; slli %0, %0, %3" : "+r"(value) : "rI"(-7), "rJ"(0), "K"(2));
  __asm__("la %0, %1" : "=r"(address) : "i"(&table[1]));
  __asm__(".insn r OP, 4, 0, %0, %1, %2" : "=r"(value) : "0"(value), "r"(*address));
  return value;
}

int main(void) {
  printf("%d %d\n", sum_to(three), sum_to(three + 7));
  printf("%d %d\n", crowded(three, 5, 7 * three, 11), in_given_registers(three, three + 2));
  printf("%d\n", through_memory(&table[0]));
  printf("%d\n", with_constants(three));
  return 0;
}
