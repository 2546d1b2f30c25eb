int outside(int);
int unused(int x) { return outside(x) * 3; }
int _start(int x) { return outside(x) + outside(2); }
