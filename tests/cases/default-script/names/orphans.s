/* Orphans without the rare sections that they might follow. */
	.section fast_code, "ax"
	.long 1
	.section constants, "a"
	.long 2
	.section settings, "aw"
	.byte 3
	.section buffers, "aw", %nobits
	.zero 5
