/* Takes samples, and logs their median. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

void print(const char *text);
void flash_erase(uint32_t sector);

enum { SAMPLE_COUNT = 512 };

static volatile uint32_t ticks;
static int samples[SAMPLE_COUNT];
static char journal[2048];
int offsets[256] = {3, -2};

void SysTick_Handler(void) { ticks++; }

static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static int median(void) {
    qsort(samples, SAMPLE_COUNT, sizeof samples[0], compare);
    return samples[SAMPLE_COUNT / 2];
}

int main(void) {
    for (int i = 0; i < SAMPLE_COUNT; i++)
        samples[i] = 200 + i * 37 % 41 + offsets[i % 256];
    flash_erase(1);
    snprintf(journal, sizeof journal, "median %d of %d samples\n", median(), SAMPLE_COUNT);
    print(journal);
    return 0;
}
