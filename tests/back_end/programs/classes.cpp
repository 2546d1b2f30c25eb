// C++ without exceptions: COMDAT groups, virtual calls, pointers to members and static constructors.
#include <stdio.h>

struct Shape {
  virtual int area() const { return 0; }
  int twice() const { return 2 * area(); }
};
struct Named {
  virtual const char *name() const { return "nameless"; }
};
template <int Side> struct Square : Shape, Named {
  Square() { made += printf("made %d\n", Side); }
  int area() const override { return Side * Side; }
  const char *name() const override { return "square"; }
  static inline int made = printf("counting\n");
};

__attribute__((noinline)) inline int pick(int choice) {
  switch (choice) {
  case 0: return puts("zero");
  case 1: return printf("%d\n", choice) + 1;
  case 2: return putchar('2');
  case 3: return printf("%x\n", choice + 9) * 2;
  case 4: return -puts("four");
  default: return 0;
  }
}

int main() {
  Square<3> square;
  Shape *volatile shape = &square;
  Named *volatile named = &square;
  int (Shape::*volatile members[])() const = {&Shape::area, &Shape::twice};
  for (int index = 0; index < 6; index++) {
    int picked = pick(index);
    printf("%s %d %d\n", named->name(), (shape->*members[index % 2])(), picked != 0);
  }
}
