.syntax unified
.macro function name, unwinding:vararg
  .section .text.\name, "ax"
  .globl \name
  .thumb_func
\name:
  .ifnb \unwinding
    .fnstart
    \unwinding
    bx lr
    .fnend
  .else
    bx lr
  .endif
.endm
function _start, .save {r4, lr}
function e_same, .save {r4, lr}
function d_without_entry
function c_cannot, .cantunwind
function b_other, .save {r5, lr}
function a_table, .personality __aeabi_unwind_cpp_pr0
function __aeabi_unwind_cpp_pr0
