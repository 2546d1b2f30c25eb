// Position-independent code loads a global's address from the GOT, and adds a static one's distance to its own.
typedef void (*Function)(void);
void in_got(void);
static void in_relative(void) { volatile char room[480]; room[0] = 1; }

void by_got(void) { Function volatile function = in_got; function(); }
void by_relative(void) { Function volatile function = in_relative; function(); }
