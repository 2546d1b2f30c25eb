/* Runs `main` on a painted stack in QEMU's user mode, and prints how deep it went. It has no library. */
#include <stddef.h>
#include <stdint.h>

#define PAINT 0xa5c3e187u
#define WORDS (1 << 16)
__attribute__((aligned(64))) volatile uint32_t stack[WORDS];
int main();

#define NO_LOOP_IDIOMS __asm__ volatile("")
void *memcpy(void *to, const void *from, size_t size) {
  for (size_t at = 0; at < size; at++) { ((char *)to)[at] = ((const char *)from)[at]; NO_LOOP_IDIOMS; }
  return to;
}
void *memmove(void *to, const void *from, size_t size) {
  if (to < from) return memcpy(to, from, size);
  while (size--) { ((char *)to)[size] = ((const char *)from)[size]; NO_LOOP_IDIOMS; }
  return to;
}
void *memset(void *to, int value, size_t size) {
  while (size--) { ((char *)to)[size] = value; NO_LOOP_IDIOMS; }
  return to;
}

#ifdef __arm__
#define ALIGNED_FORMS(form) form() form(4) form(8)
#define COPY(n) void __aeabi_memcpy##n(void *to, const void *from, size_t size) { memcpy(to, from, size); }
#define SET(n) void __aeabi_memset##n(void *to, size_t size, int value) { memset(to, value, size); }
#define CLEAR(n) void __aeabi_memclr##n(void *to, size_t size) { memset(to, 0, size); }
ALIGNED_FORMS(COPY) ALIGNED_FORMS(SET) ALIGNED_FORMS(CLEAR)
__asm__(".text\n.syntax unified\n.globl _start\n.thumb_func\n_start: bl paint\nmov sp, r0\nbl main\nbl report\nb .\n.size _start, . - _start\n"
        ".thumb_func\nsystem_call: push {r7, lr}\nmov r7, r3\nsvc 0\npop {r7, pc}\n.size system_call, . - system_call");
enum { EXIT = 1, WRITE = 4 };
#elif defined __riscv
__asm__(".text\n.globl _start\n_start: .option push\n.option norelax\nla gp, __global_pointer$\n.option pop\n"
        "call paint\nmv sp, a0\ncall main\ncall report\nj .\nsystem_call: mv a7, a3\necall\nret");
enum { EXIT = 93, WRITE = 64 };
#else
__asm__(".text\n.globl _start\n_start: bl paint\nmov sp, x0\nbl main\nbl report\nb .\nsystem_call: mov x8, x3\nsvc 0\nret");
enum { EXIT = 93, WRITE = 64 };
#endif
void system_call(long first, const void *second, long third, long number);

volatile uint32_t *paint(void) {
  for (int word = 0; word < WORDS; word++) stack[word] = PAINT;
  return stack + WORDS;
}

static uint32_t deepest;

__attribute__((noinline)) static void finish(int status) {
  system_call(1, &deepest, sizeof deepest, WRITE);
  system_call(status, 0, 0, EXIT);
}

void report(int status) {
  int word = 0;
  while (stack[word] == PAINT) word++;
  deepest = 4 * (WORDS - word);
  finish(status);
}
