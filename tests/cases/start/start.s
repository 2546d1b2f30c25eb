/* An entry point that assembles on every CPU, for cases that are never run. */
.text
.balign 4
.globl _start
_start: .long 0x11111111
