.macro part name, section, flags, size, uses:vararg
.section \section, "\flags"
.globl \name
\name: .long \uses
.org \size
.size \name, \size
.endm
