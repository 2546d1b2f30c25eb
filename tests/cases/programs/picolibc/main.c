/* Uses the parts of a C library that lean on the linker. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char order[4];
__attribute__((constructor)) static void last(void) { strcat(order, "c"); }
__attribute__((constructor(300))) static void second(void) { strcat(order, "b"); }
__attribute__((constructor(200))) static void first(void) { strcat(order, "a"); }
__attribute__((destructor)) static void leave(void) { puts("destructor"); }

_Thread_local int counter = 41;
_Thread_local long long zeroed[3];
extern void absent(void) __attribute__((weak));

volatile uint64_t left = 0x123456789, right = 0xfedcba9;
volatile double angle = 0.5;

static int ascending(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

int main(void) {
    printf("constructors %s, weak %d\n", order, absent != NULL);

    int *numbers = malloc(8 * sizeof *numbers);
    for (int i = 0; i < 8; i++) numbers[i] = (i * 37 + 11) % 23;
    qsort(numbers, 8, sizeof *numbers, ascending);
    printf("sorted");
    for (int i = 0; i < 8; i++) printf(" %d", numbers[i]);
    free(numbers);

    zeroed[2] += ++counter;
    strtol("99999999999999999999999", NULL, 10);
    printf("\nthread-locals %d %lld %lld, errno %d\n", counter, zeroed[0], zeroed[2], errno == ERANGE);
    printf("64-bit %" PRIx64 " %" PRIu64 " %" PRIu64 "\n", left * right, left / right, left % right);
    printf("libm %.6f %.6f %.6f\n", sin(angle), exp(angle), pow(2, angle));
    return 0;
}
