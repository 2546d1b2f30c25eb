#define DEEP(name, size) void name(void) { volatile char room[size]; room[0] = 1; }
DEEP(in_script, 400)
DEEP(in_alias, 416)
DEEP(in_got, 432)
DEEP(in_list, 448)
static void shallow(void) {}
__attribute__((section(".ctors"), used)) static void (*listed[])(void) = {in_list, shallow};

// The same code under two types, which --icf makes one function.
void of_number(long unused) { volatile char room[464]; room[0] = 1; }
void of_text(const char *unused, const char *too) { volatile char room[464]; room[0] = 1; }
void (*volatile takes_number)(long) = of_number;
void (*volatile takes_text)(const char *, const char *) = of_text;
