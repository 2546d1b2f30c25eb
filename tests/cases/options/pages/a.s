.globl _start
_start: .long 1
.data
.long 2
.bss
.space 8
