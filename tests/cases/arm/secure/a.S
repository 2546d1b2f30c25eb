.syntax unified
.macro gateway name
  .globl \name, __acle_se_\name
  .type \name, %function
  .type __acle_se_\name, %function
\name:
__acle_se_\name:
  bxns lr
  .size \name, 2
  .size __acle_se_\name, 2
.endm
#ifdef NEWER
gateway added
#endif
gateway sign
#ifndef SINGLE
gateway verify
#endif
