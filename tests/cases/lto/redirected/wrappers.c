int sense(void), __real_sense(void), __real_filter(void);
int __wrap_sense(void) { return 100 + __real_sense(); }
int __wrap_filter(void) { return 1000 + __real_filter(); }
int relay(void) { return sense(); }
int seven(void) { return 7; }
int low_limit = 7;
