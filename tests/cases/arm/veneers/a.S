/* One branch from state FROM in rom to state TO in ram, which is out of reach. */
.syntax unified
#ifdef PURE
.section .text.pure, "0x20000006", %progbits
#endif
.FROM
.globl _start, target
.type _start, %function
_start: BRANCH target
  BRANCH target
#ifdef NEAR
.section .text.target, "ax"
#else
.section .data.target, "ax"
#endif
.TO
.balign 4
.type target, %function
target: bx lr
