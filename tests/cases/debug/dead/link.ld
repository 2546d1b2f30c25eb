ENTRY(_start)
SECTIONS {
  /DISCARD/ : { *(.text.unwanted) *(.ARM.exidx*) *(.eh_frame) }
  .text DEFINED(origin) ? origin : 0 : SUBALIGN(4) { *(.text*) text_end = .; }
  .data 0x10000 : { *(.data* .sdata*) KEEP(*(.keep)) }
  .bss : { *(.bss* .sbss*) }
}
