.include "parts.inc"
part log, .text.log, ax, 20, format, shared
