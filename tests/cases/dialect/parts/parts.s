/* One small section of each kind, with sizes and alignments that differ. */
.section .code,"ax",%progbits
.balign 4
.globl _start
_start: .long 1, 2, 3
.section .constants,"a",%progbits
.balign 8
.globl constant
constant: .byte 1, 2, 3, 4, 5
.section .values,"aw",%progbits
.balign 16
.globl value
value: .byte 6, 7, 8
.section .zeros,"aw",%nobits
.balign 8
.globl zero
zero: .skip 9
