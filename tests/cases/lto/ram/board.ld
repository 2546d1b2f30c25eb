ENTRY(_start)
MEMORY { FLASH : ORIGIN = 0x80000000, LENGTH = 64K  RAM : ORIGIN = 0x80100000, LENGTH = 16K }
SECTIONS {
  .text : { *(.entry) *(EXCLUDE_FILE(*fast.o) .text*) *(.rodata* .srodata*) } > FLASH
  .ram_code : { *fast.o(.text*) } > RAM
  .data : { *(.data* .sdata* .bss* .sbss*) } > RAM
}
