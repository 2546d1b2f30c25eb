// Goes deepest through a table of pointers and then printf, and says how much of the stack has been written to.
#include <stdio.h>

extern unsigned char __stack[];
enum { PAINTED = 4096, PAINT = 0xa5 };

typedef int (*Command)(int);

__attribute__((noinline)) static int shallow(int value) { return value + 1; }

__attribute__((noinline)) static int deep(int value) {
    char text[600];
    int length = snprintf(text, sizeof text, "%d %s", value, "bottles");
    return printf("%s\n", text) + length;
}

static const Command commands[] = {shallow, deep};
static volatile int choice = 1;

__attribute__((noinline)) int dispatch(int index) { return commands[index](99) + 1; }

int main(void) {
    volatile unsigned char *byte, *bottom = __stack - PAINTED;
    for (byte = bottom; byte < (unsigned char *)__builtin_frame_address(0) - 128; byte++) *byte = PAINT;
    dispatch(choice);
    for (byte = bottom; *byte == PAINT;) byte++;
    printf("depth %d\n", (int)(__stack - byte));
    return 0;
}
