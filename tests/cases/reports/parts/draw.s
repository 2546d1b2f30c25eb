.include "parts.inc"
part draw, .text.draw, ax, 4, font
