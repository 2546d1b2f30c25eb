/* What picolibc needs to run as a Linux process under qemu-riscv32: a start, an exit, output, a heap and TLS. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long system_call(long number, long first, long second, long third) {
  register long a0 __asm__("a0") = first, a1 __asm__("a1") = second, a2 __asm__("a2") = third;
#ifdef __riscv_32e
  register long chosen __asm__("t0") = number;
#else
  register long chosen __asm__("a7") = number;
#endif
  __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(chosen) : "memory");
  return a0;
}

static char pending[4096];
static int pending_length;

static int flush(FILE *file) {
  (void)file;
  system_call(64, 1, (long)pending, pending_length);
  return pending_length = 0;
}

static int put(char byte, FILE *file) {
  pending[pending_length++] = byte;
  if (pending_length == sizeof pending) flush(file);
  return (unsigned char)byte;
}

static FILE console = FDEV_SETUP_STREAM(put, NULL, flush, _FDEV_SETUP_WRITE);
FILE *const stdin = &console, *const stdout = &console, *const stderr = &console;

void _exit(int status) {
  flush(stdout);
  for (;;) system_call(93, status, 0, 0);
}

void abort(void) { _exit(134); }

void *sbrk(ptrdiff_t growth) {
  static _Alignas(16) char heap[32 << 20];
  static size_t used;
  if (used + growth > sizeof heap) return (void *)-1;
  used += growth;
  return heap + used - growth;
}

struct segment { uint32_t type, offset, address, load_address, file_size, memory_size, flags, alignment; };
extern void __libc_init_array(void);
extern int main(int, char **);

__attribute__((used)) static void start(long *stack) {
  static _Alignas(64) char thread_locals[4096];
  /* The auxiliary vector follows the arguments and the environment. */
  enum { AT_PHDR = 3, AT_PHNUM = 5 };
  long *entry = stack + stack[0] + 2, auxiliary[AT_PHNUM + 1] = {0};
  while (*entry++) continue;
  for (; entry[0]; entry += 2)
    if (entry[0] <= AT_PHNUM) auxiliary[entry[0]] = entry[1];
  const struct segment *segments = (const void *)auxiliary[AT_PHDR];
  for (int index = 0; index < auxiliary[AT_PHNUM]; index++)
    if (segments[index].type == 7) memcpy(thread_locals, (void *)segments[index].address, segments[index].file_size);
  __asm__ volatile("mv tp, %0" : : "r"(thread_locals) : "memory");
  __libc_init_array();
  exit(main(stack[0], (char **)stack + 1));
}

__asm__(".text\n.globl _start\n_start:\n.option push\n.option norelax\nla gp, __global_pointer$\n.option pop\n"
        "mv a0, sp\ntail start");
