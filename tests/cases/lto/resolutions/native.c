int common, for_native(void);
int weak_in_ir(void) { return 1; }
__attribute__((weak)) int weak_in_native(void) { return 100; }
__attribute__((weak)) int weak_in_both(void) { return 100; }
int from_native(void) { return for_native() * common * weak_in_both() * weak_in_native(); }
