.globl _start
_start:
  call near
  tail near
  call medium
  tail medium
  call far
  tail far
  call t0, near
  jump near, t1
  call absent
  call 0x100
.weak absent
.type near, %function
near:
  call _start
  ret
.size near, . - near
  .space 3000
medium: ret
.section .data.far, "ax"
far: tail _start
