/* Prepares memory for C, using the addresses that board.ld defines. */
    .section .text.reset, "ax"
    .globl reset
reset:
    .option push
    .option norelax             /* gp cannot be loaded relative to itself. */
    la gp, __global_pointer$
    .option pop
    la sp, stack_top

    la a0, data_start
    la a1, data_end
    la a2, data_image
copy:
    beq a0, a1, copied
    lw t0, (a2)
    sw t0, (a0)
    addi a0, a0, 4
    addi a2, a2, 4
    j copy
copied:
    la a0, bss_start
    la a1, bss_end
clear:
    beq a0, a1, cleared
    sw zero, (a0)
    addi a0, a0, 4
    j clear
cleared:
    la s0, constructors_start
    la s1, constructors_end
construct:
    beq s0, s1, constructed
    lw t0, (s0)
    jalr t0
    addi s0, s0, 4
    j construct
constructed:
    call main
    tail power_off
