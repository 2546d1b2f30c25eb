/* What csmith's programs need of their runtime, without a C library. */
#include <limits.h>
#include <stdint.h>

#define STATIC static
#define UNDEFINED(value) (value)
#define LOG_INDEX
#define LOG_EXEC
#define FUNC_NAME(name) (safe_##name)
#define NO_FLOATS
#define fabs __builtin_fabs
#define fabsf __builtin_fabsf
#define ldexpf __builtin_ldexpf
#include <float.h>
#include "safe_math.h"

#define printf(...) 0
#define platform_main_begin()
#define platform_main_end(checksum, is_verbose)
#define crc32_gentab()
#define transparent_crc(value, name, is_verbose) (crc32_context += (value))
static volatile uint32_t crc32_context;
