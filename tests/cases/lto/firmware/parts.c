/* A second module, whose divisions and copies become library calls only when code is generated. */
#include <stdint.h>
#include <stdio.h>

struct block { uint64_t words[40]; };
volatile uint64_t divisor = 7;
struct block source = {{700}}, copy;

__attribute__((constructor(400))) static void divide(void) {
    *(volatile struct block *)&copy = source;
    if (copy.words[0] / divisor != 100) puts("wrong");
}
