@ `task` needs 8 + 400 bytes.
.syntax unified
.macro function name
.section .text.\name, "ax"
.type \name, %function
\name:
.endm

.globl _start, task
function _start
    b .
function task
    push {r4, lr}
    bl leaf
    pop {r4, pc}
function leaf
    sub sp, #400
    add sp, #400
    bx lr
