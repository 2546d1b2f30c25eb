int weak_in_native(void) { return 1; }
int target(void) { return 1; }
int forced(void) { return 1; }
int missing(void);
int unused(void) { return missing(); }
__attribute__((weak, noinline)) int weak_in_ir(void) { return 100; }
