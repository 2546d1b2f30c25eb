/* adrp in the last words of a page, and a multiply-add straight after a load. */
.globl _start
.balign 4096
_start:
  .space 4096 - 8
  adrp x0, target
  ldr x1, [x2]
  ldr x3, [x0, :lo12:target]
  ret
.section .text.multiply, "ax"
  ldr x4, [x5]
  madd x0, x1, x2, x3
  ret
