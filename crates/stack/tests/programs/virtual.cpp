// Virtual calls on objects on the stack, in static memory and on a heap, through a second base and a member pointer.
#include <stddef.h>

volatile int one = 1;
template <int bytes> __attribute__((always_inline)) inline int use() { volatile char room[bytes]; room[0] = 0; return room[one - 1]; }

struct Shape { virtual int area() { return use<100>(); } virtual int edge() { return use<200>(); } };
struct Named { virtual int name() { return use<300>(); } };
struct Square : Shape { int area() override { return use<400>(); } };
struct Circle : Shape, Named { int edge() override { return use<600>(); } int name() override { return use<2000>(); } };

alignas(16) static char heap[4096];
static size_t used;
__attribute__((noinline)) void *operator new(size_t size) { used += 16 + size / 16 * 16; return heap + used; }

__attribute__((noinline)) int measure(Shape &shape) { return shape.area() + shape.edge(); }
__attribute__((noinline)) int label(Named *named) { return named->name(); }
__attribute__((noinline)) int ask(Named *named, int (Named::*member)()) { return (named->*member)(); }

// So many objects pass through one variable that they escape, with their vtables.
Named *volatile latest;
template <int count> void crowd() {
  latest = new Named;
  if constexpr (count > 0) crowd<count - 1>();
}

extern "C" int reaches_by_second_base() { Square square; return measure(square) + label(new Circle); }
extern "C" int reaches_by_member_pointer() { Circle circle; return ask(&circle, one ? &Named::name : nullptr); }
extern "C" int reaches_by_escaped_vtable() { crowd<60>(); latest = new Circle; return label(latest); }
extern "C" int avoids_other_method() { Circle circle; Square square; return measure(circle) + measure(square); }
