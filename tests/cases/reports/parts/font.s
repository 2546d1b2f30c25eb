.include "parts.inc"
part font, .text.font, ax, 5000, 0
