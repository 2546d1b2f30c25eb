.globl _start
_start: .long named_local
named_local: .long .Ltemporary
.Ltemporary: .long 0
.section .debug_info
.long _start
