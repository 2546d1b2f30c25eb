#include <stdio.h>
#include <stdlib.h>

static int ascending(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }
static void greet(void) { printf("%s %d %f\n", "hello", 1, 2.5); }
static void (*volatile hook)(void) = greet;

int main(void) {
  char text[16];
  int numbers[] = {3, 1, 2};
  qsort(numbers, 3, sizeof *numbers, ascending);
  snprintf(text, sizeof text, "%d", numbers[0]);
  hook();
  return puts(text) < 0;
}
