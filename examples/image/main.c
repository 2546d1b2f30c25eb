// A firmware that checks its own image, and what start-up code has made of its variables.
#include "firmware.h"

// From sections.ld. Flash may start at address 0, so it is read through volatile pointers.
extern const volatile uint8_t image_start[], settings_start[], settings_end[], image_digest[];
extern const volatile uint32_t image_crc;

// Nearly all zeros, so it takes little flash.
static volatile uint32_t calibration[1000] = {[0] = 11, [499] = 22, [999] = 33};
// Neither bank has room for all of these.
static volatile uint8_t samples[5000], frames[3000], history[2500];

static void print(const char *text) {
    while (*text) put(*text++);
}

static bool report(const char *what, bool is_right) {
    print(what);
    print(is_right ? ": right\n" : ": WRONG\n");
    return is_right;
}

static const volatile uint8_t *next_byte(const volatile uint8_t *at) {
    return (uintptr_t)(at + 1) == (uintptr_t)settings_start ? settings_end : at + 1;
}

static bool has_its_crc(void) {
    uint32_t crc = 0;
    for (const volatile uint8_t *at = image_start; (uintptr_t)at < (uintptr_t)&image_crc; at = next_byte(at))
        crc = crc32_add(crc, *at);
    return crc == image_crc;
}

static bool has_its_digest(void) {
    Sha256 hash;
    uint8_t digest[32], difference = 0;
    sha256_start(&hash);
    for (const volatile uint8_t *at = image_start; (uintptr_t)at < (uintptr_t)image_digest; at = next_byte(at))
        sha256_add(&hash, *at);
    sha256_finish(&hash, digest);
    for (int index = 0; index < 32; index++) difference |= digest[index] ^ image_digest[index];
    return difference == 0;
}

static bool has_its_data(void) {
    for (unsigned index = 0; index < 1000; index++)
        if (calibration[index] != (index == 0 ? 11u : index == 499 ? 22u : index == 999 ? 33u : 0u)) return false;
    return true;
}

static bool is_clear(const volatile uint8_t *bytes, unsigned size) {
    while (size != 0 && bytes[size - 1] == 0) size--;
    return size == 0;
}

void start(void) {
    tsugi_init_memory();
    bool works = report("CRC-32", has_its_crc());
    works &= report("SHA-256", has_its_digest());
    works &= report("unpacked data", has_its_data());
    works &= report("zeros in both banks", is_clear(samples, sizeof samples) && is_clear(frames, sizeof frames) &&
                                               is_clear(history, sizeof history));
    leave(works);
}
