int weak_in_native(void) { return 1; }
int target(void) { return 1; }
int forced(void) { return 1; }
int missing(void);
int unused(void) { return missing(); }
