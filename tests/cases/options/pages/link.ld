SECTIONS { .text 0x10100 : { *(.text) } .data ALIGN(CONSTANT(MAXPAGESIZE)) + 0x40 : { *(.data) } .bss : { *(.bss) } }
common_page = CONSTANT(COMMONPAGESIZE);
