/* Each instruction that can name a slot of the GOT, against each kind of symbol. */
.globl _start, global, constant
.weak missing
.macro forms symbol
  mov \symbol@GOT(%ebx), %eax
  add \symbol@GOT(%ebx), %ecx
  test %ecx, \symbol@GOT(%ebx)
  call *\symbol@GOT(%ebx)
  jmp *\symbol@GOT(%ebx)
#ifndef RELAXED_ONLY
  push \symbol@GOT(%ebx)
  lea \symbol@GOT(%ebx), %eax
  mov \symbol@GOT+4(%ebx), %eax
  push \symbol@GOT
  lea \symbol@GOT, %eax
#endif
  mov \symbol@GOT, %eax
  cmp \symbol@GOT, %edx
  call *\symbol@GOT
.endm
_start:
  add $_GLOBAL_OFFSET_TABLE_, %ebx
.irp symbol, global, local, missing, constant, scripted
  forms \symbol
.endr
  lea global@GOTOFF(%ebx), %eax
.data
global: .long global@SIZE, global@GOTOFF, _start@PLT
.size global, 12
local: .long 0
constant = 0x1234
