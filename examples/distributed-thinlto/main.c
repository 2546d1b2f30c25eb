#include <stdio.h>

int square(int number);

int main(int count, char **words) {
    printf("%d\n", square(count + 6));
    return 0;
}
