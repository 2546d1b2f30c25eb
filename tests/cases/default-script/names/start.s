/* The bounds that start-up code asks for, and gaps in code that is pasted together. */
	.text
	.globl _start
_start:
	.long 0
	.irp name, .init, .fini, .text.aligned
	.section \name, "ax"
	.balign 32
	.long 1
	.endr
	.data
	.irp bound, __noinit_start, __noinit_end, __persistent_start, __persistent_end, etext, edata, end
	.weak \bound
	.dc.a \bound
	.endr
	.bss
	.zero 3
