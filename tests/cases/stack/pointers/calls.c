typedef void (*Function)(void);
extern const Function scripted[], list_start[], list_end[];
extern void (*volatile takes_text)(const char *, const char *);
void renamed(void);
static Function volatile aliased = renamed;

void by_script(void) { scripted[0](); }
void by_alias(void) { aliased(); }
void by_list(void) { for (const Function *it = list_start; it < list_end; it++) (*it)(); }
void by_folded(void) { takes_text("a", "b"); }
