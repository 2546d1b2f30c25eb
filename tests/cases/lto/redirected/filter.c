int sense(void);
int filter(void) { return sense(); }
