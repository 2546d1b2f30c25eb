int relay(void);
__attribute__((weak)) int sense(void) { return 11; }
int sense_twice(void) { return sense() + sense(); }
int through_other(void) { return relay(); }
