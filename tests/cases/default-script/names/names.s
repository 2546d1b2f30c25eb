/* Eight bytes and a label in each section that a compiler or a C library makes, and in orphans of each type. */
	.macro sections flags, type, names:vararg
	.irp name, \names
	.section \name, "\flags", %\type
	.globl in\name
in\name:
	.zero 8
	.endr
	.endm

	sections ax, progbits, .ramfunc, .ltext, .glue_7, .glue_7t, .stub, .gnu.linkonce.t.a, .text.a, .text.split.a
	sections ax, progbits, .text.sorted.a, .text.hot.a, .text.startup.a, .text.exit.a, .text.unlikely.a, .fini, .init

	sections a, progbits, .exception_ranges.a, .exception_ranges, .gnu_extab, .gcc_except_table.a, .gcc_except_table
	sections a, progbits, .gnu.linkonce.armextab.a, .ARM.extab.a, .ARM.extab, .rodata1, constants, .stapsdt.base
	sections a, progbits, .gnu.linkonce.lr.a, .lrodata.a, .lrodata, .srodata.a, .srodata, .srodata.cst8
	sections a, progbits, .gnu.linkonce.s2.a, .sdata2.a, .sdata2, .gnu.linkonce.r.a, .rodata.a, .rodata

	sections aw, progbits, .data1, settings, .tm_clone_table, .jcr, .ctors, .dtors, .ctors.00100, .dtors.00100
	sections aw, progbits, .gnu.linkonce.p.a, .persistent.a, .persistent, .gnu.linkonce.l.a, .ldata.a, .ldata
	sections aw, progbits, .gnu.linkonce.s.a, .sdata.a, .sdata, .gnu.linkonce.d.rel.ro.a, .data.rel.ro.a, .data.rel.ro
	sections aw, progbits, .gnu.linkonce.d.rel.ro.local.a, .data.rel.ro.local, .gnu.linkonce.d.a, .data.rel, .data.a
	sections aw, init_array, .init_array, .init_array.00100
	sections aw, fini_array, .fini_array, .fini_array.00100
	sections aw, preinit_array, .preinit_array

	sections awT, progbits, .gnu.linkonce.td.a, .tdata.a, .tdata
	sections awT, nobits, .tcommon, .gnu.linkonce.tb.a, .tbss.a, .tbss

	sections aw, nobits, .gnu.linkonce.n.a, .noinit.a, .noinit, buffers, .heap, .stack
	sections aw, nobits, .gnu.linkonce.lb.a, .lbss.a, .lbss, .dynlbss, .gnu.linkonce.sb2.a, .sbss2.a, .sbss2
	sections aw, nobits, .scommon, .gnu.linkonce.sb.a, .sbss.a, .sbss, .dynsbss, .gnu.linkonce.b.a, .bss.a
	.comm shared, 4, 4

	.section .note.board, "a", %note
	.long 0, 0, 1
