.section .rodata.font, "a"
.globl font_table
.type font_table, %object
font_table: .space 0x40000
.size font_table, . - font_table
.bss
.space 0x10010
