.globl _start
_start:
  mov _start@GOTPCREL(%rip), %rax
  mov _start@GOTPCREL(%rip), %r9d
  call *_start@GOTPCREL(%rip)
  jmp *_start@GOTPCREL(%rip)
  test %r10, _start@GOTPCREL(%rip)
  add _start@GOTPCREL(%rip), %rcx
  cmp _start@GOTPCREL(%rip), %r12
