/* A linker plugin for tests. It claims every file, and its option names the object that it "compiles". */

#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

struct offer { int tag; union { int number; void *pointer; }; };
struct input { const char *name; int descriptor; int64_t offset, size; void *handle; };

enum { OPTION = 4, REGISTER_CLAIM = 5, REGISTER_ALL_READ = 6, ADD_INPUT = 10, MESSAGE = 11 };
enum { WARNING = 1 };

static int (*message)(int, const char *, ...);
static int (*add_input)(const char *);
static const char *object;

static int claim(const struct input *file, int *is_claimed) {
    char start[5] = "";
    *is_claimed = lseek(file->descriptor, file->offset, SEEK_SET) >= 0 && read(file->descriptor, start, 4) == 4;
    FILE *by_name = fopen(file->name, "rb");
    if (!by_name || fclose(by_name))
        return 1;
    /* This must not get among the helper's answers. */
    puts("noise");
    fflush(stdout);
    return message(WARNING, "read %s, %d %d %d %d %d %.1f %s", start + 1, 1, 2, 3, 4, 5, 6.5, "end");
}

static int compile(void) { return add_input(object); }

int onload(const struct offer *offer) {
    for (; offer->tag; offer++) {
        switch (offer->tag) {
        case OPTION: object = offer->pointer; break;
        case REGISTER_CLAIM: ((int (*)(void *))offer->pointer)(claim); break;
        case REGISTER_ALL_READ: ((int (*)(void *))offer->pointer)(compile); break;
        case ADD_INPUT: add_input = offer->pointer; break;
        case MESSAGE: message = offer->pointer; break;
        }
    }
    return 0;
}
