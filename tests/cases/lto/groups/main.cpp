#include "shared.h"
int main() {
    Shape *shape = new Shape;
    int total = from_native(shape) + Counted<int>::made;
    delete shape;
    return !(total == 2 + 3 + 1 + 1 && calls() == 3);
}
