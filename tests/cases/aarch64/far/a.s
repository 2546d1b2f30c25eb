.globl _start
.type target, %function
_start: bl target
  b target
