/* A flash driver. The board has no such controller, so a variable stands for its registers. */

#include <stdint.h>

static volatile struct { uint32_t key, sector, busy; } controller;

static const uint32_t keys[] = {0x45670123, 0xcdef89ab, 0x08192a3b, 0x4c5d6e7f, 0};

__attribute__((noinline)) static void unlock(void) {
    for (const uint32_t *key = keys; *key; key++)
        controller.key = *key;
}

__attribute__((noipa)) void flash_erase(uint32_t sector) {
    unlock();
    controller.sector = sector;
    while (controller.busy) {}
}
