// CRC-32 and SHA-256, a byte at a time.
#include "firmware.h"

// The remainder of a byte is the sum of those of its bits.
#define REMAINDERS_2(sum) sum, sum ^ 0x77073096
#define REMAINDERS_4(sum) REMAINDERS_2(sum), REMAINDERS_2(sum ^ 0xee0e612c)
#define REMAINDERS_8(sum) REMAINDERS_4(sum), REMAINDERS_4(sum ^ 0x076dc419)
#define REMAINDERS_16(sum) REMAINDERS_8(sum), REMAINDERS_8(sum ^ 0x0edb8832)
#define REMAINDERS_32(sum) REMAINDERS_16(sum), REMAINDERS_16(sum ^ 0x1db71064)
#define REMAINDERS_64(sum) REMAINDERS_32(sum), REMAINDERS_32(sum ^ 0x3b6e20c8)
#define REMAINDERS_128(sum) REMAINDERS_64(sum), REMAINDERS_64(sum ^ 0x76dc4190)
static const uint32_t remainders[256] = {REMAINDERS_128(0), REMAINDERS_128(0xedb88320)};

uint32_t crc32_add(uint32_t crc, uint8_t byte) { return ~(remainders[(uint8_t)(~crc ^ byte)] ^ ~crc >> 8); }

// The fractions of the square roots of the first 8 primes, and of the cube roots of the first 64.
static const uint32_t first_state[8] = {
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
};
static const uint32_t round_constants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

static uint32_t rotate(uint32_t word, int bits) { return word >> bits | word << (32 - bits); }

static void compress(Sha256 *hash) {
    uint32_t v[8], *w = hash->block;
    for (int index = 0; index < 8; index++) v[index] = hash->state[index];
    for (int round = 0; round < 64; round++) {
        if (round >= 16) {
            uint32_t early = w[(round - 15) % 16], late = w[(round - 2) % 16];
            w[round % 16] += (rotate(early, 7) ^ rotate(early, 18) ^ early >> 3) + w[(round - 7) % 16] +
                             (rotate(late, 17) ^ rotate(late, 19) ^ late >> 10);
        }
        uint32_t a = v[0], e = v[4];
        uint32_t first = v[7] + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & v[5]) ^ (~e & v[6])) +
                         round_constants[round] + w[round % 16];
        uint32_t second = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & v[1]) ^ (a & v[2]) ^ (v[1] & v[2]));
        for (int index = 7; index > 0; index--) v[index] = v[index - 1];
        v[4] += first;
        v[0] = first + second;
    }
    for (int index = 0; index < 8; index++) hash->state[index] += v[index];
}

void sha256_start(Sha256 *hash) {
    for (int index = 0; index < 8; index++) hash->state[index] = first_state[index];
    hash->length = 0;
}

void sha256_add(Sha256 *hash, uint8_t byte) {
    uint32_t *word = &hash->block[hash->length / 4 % 16];
    *word = (hash->length % 4 == 0 ? 0 : *word << 8) | byte;
    if (++hash->length % 64 == 0) compress(hash);
}

void sha256_finish(Sha256 *hash, uint8_t digest[32]) {
    uint32_t bits = hash->length * 8;
    sha256_add(hash, 0x80);
    while (hash->length % 64 != 56) sha256_add(hash, 0);
    for (int shift = 56; shift >= 0; shift -= 8) sha256_add(hash, shift < 32 ? bits >> shift : 0);
    for (int index = 0; index < 32; index++) digest[index] = hash->state[index / 4] >> (24 - 8 * (index % 4));
}
