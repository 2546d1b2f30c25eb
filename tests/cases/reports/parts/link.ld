ENTRY(_start)
MEMORY { rom (rx) : ORIGIN = 0x8000000, LENGTH = 4K
  ram (rwx) : ORIGIN = 0x20000000, LENGTH = 4K }
SECTIONS {
  .text : { *(.text.*) } > rom
  .data : ALIGN(4) { *(.data.*) data_end = .; } > ram AT> rom
  /DISCARD/ : { *(.junk) }
}
