struct Point { int across, down; };
static int sum(struct Point point) { return point.across + point.down; }
int _start(void) {
    return sum((struct Point){1, 2});
}
