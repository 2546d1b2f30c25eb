int replaced(void) { return 1; }
int limit = 1;
