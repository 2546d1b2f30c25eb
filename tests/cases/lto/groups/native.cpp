#include "shared.h"
int from_native(Shape *shape) { return shape->sides() + Shape().sides() + Counted<int>::made; }
