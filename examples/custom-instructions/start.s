# The two Linux system calls that the example needs.
        .globl _start, print
_start: .option push
        .option norelax
        la gp, __global_pointer$
        .option pop
        call main
        li a7, 93
        ecall

print:  mv a2, a1
        mv a1, a0
        li a0, 1
        li a7, 64
        ecall
        ret
