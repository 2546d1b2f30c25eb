@ The symbol `wanted` is for a script to define.
.syntax unified
.thumb
.section .vectors, "a"
    .word stack_top, _start
.section .text._start, "ax"
.globl _start
.type _start, %function
_start:
    bl tsugi_init_memory
    b .
    .word first, second, third, constant
.weak wanted
    .word wanted
.section .rodata.constant, "a"
constant: .fill 3000, 1, 7
.section .data.first, "aw"
first: .word 1
    .zero 400
.section .bss.second, "aw", %nobits
second: .zero 700
.section .bss.third, "aw", %nobits
third: .zero 200
