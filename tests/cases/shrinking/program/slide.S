/* slide(skipped) jumps into 24 equal instructions by their length. No relocation tells of that. */
    .text
    .globl slide
    .type slide, %function
    .balign 4
#ifdef __riscv
    .option norvc
slide:
    slli a1, a0, 2
    li a0, 0
    lla a2, 1f
    add a2, a2, a1
    jr a2
1:  .rept 24
    addi a0, a0, 1
    .endr
    ret
#else
    .syntax unified
    .thumb_func
slide:
    lsls r1, r0, #1
    movs r0, #0
    add pc, r1
    nop
    .rept 24
    adds r0, #1
    .endr
    bx lr
#endif
    .size slide, . - slide
