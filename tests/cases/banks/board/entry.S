#if defined __thumb__
.section .vectors, "a"
    .word stack_top, _start
#endif
.section .text.entry, "ax"
.globl _start
.type _start, %function
_start:
#if defined __thumb__
    bl reset
    b .
#elif defined __riscv
.option push
.option norelax
    lla gp, __global_pointer$
.option pop
    lla sp, stack_top
    tail reset
#else
    mov x0, 3 << 20
    msr cpacr_el1, x0
    isb
    ldr x0, =stack_top
    mov sp, x0
    b reset
#endif
