#include "counter.h"
extern "C" int _start() { return Counter<int>().add(1) + other(); }
