#include <stdio.h>

int main(void) { return puts("Hello") < 0; }
