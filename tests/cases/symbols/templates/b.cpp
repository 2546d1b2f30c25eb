#include "counter.h"
int other() { return Counter<int>().add(2) + Counter<char>().add(3); }
