.globl _start
_start:
.irp boundary, 4, 8, 16, 64
  call _start
  c.nop
  .balign \boundary
aligned_\boundary: c.nop
.endr
.section .rodata
.word aligned_64 - _start, aligned_8 + 2
