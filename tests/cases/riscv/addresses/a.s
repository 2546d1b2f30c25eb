.globl _start
_start:
.irp target, small, edge, beyond, constant, zero_page, low_page, top_page
  lui a0, %hi(\target)
  lw a1, %lo(\target)(a0)
  sw a1, %lo(\target)(a0)
.endr
.irp target, small, edge, beyond, constant
  lla a0, \target
  sw a1, \target + 4, t0
.endr
  lui sp, %hi(low_page)
  addi sp, sp, %lo(low_page)
.section .rodata
constant: .word 1
.data
.balign 4
  .space 16
small: .space 0xfd0
edge: .space 0x100
beyond: .word 2
