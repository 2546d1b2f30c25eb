.include "parts.inc"
part _start, .text.start, ax, 12, log, shared, counter
part shared, .text.shared, ax, 16, 0
part unused, .text.unused, ax, 4, 0
part counter, .data.counter, aw, 8, 1
part junk, .junk, a, 4, 0
