/* QEMU loads each section where it runs. The board's test device exits with main's result. */
.section .entry, "ax"
.globl _start
_start:
    li sp, 0x80104000
    call main
    li t0, 0x5555
    beqz a0, 1f
    li t0, 0x13333
1:  li t1, 0x100000
    sw t0, (t1)
