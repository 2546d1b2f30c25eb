.section .text.work, "ax"
.balign 16
.globl work
work: .long table, counter, helper
.section .rodata.a_name_too_long_for_one_line_of_the_map, "a"
.balign 64
.globl table
table: .fill 70000, 1, 0x5a
.data
.globl counter
counter: .long 7
.bss
.space 1020
