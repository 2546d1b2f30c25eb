#include <stdbool.h>
#include <stdint.h>

// From the board's file.
void put(char letter);
_Noreturn void leave(bool works);

// From tsugi_init.c, which `tsugi setup` writes. It copies, unpacks and clears what INIT_TABLE lists.
void tsugi_init_memory(void);

_Noreturn void start(void);

typedef struct {
    uint32_t state[8], block[16], length;
} Sha256;

void sha256_start(Sha256 *hash);
void sha256_add(Sha256 *hash, uint8_t byte);
void sha256_finish(Sha256 *hash, uint8_t digest[32]);
// Start with 0, as with zlib.
uint32_t crc32_add(uint32_t crc, uint8_t byte);
