int erase_flash(void), small(void);

int main(void) { return erase_flash() + small() != 3; }
