.include "parts.inc"
part format, .text.format, ax, 100, 0
