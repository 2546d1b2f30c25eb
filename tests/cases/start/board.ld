/* A plain board, for cases that are not about the script. */
ENTRY(_start)
MEMORY {
  rom (rx) : ORIGIN = 0x10000, LENGTH = 256K
  ram (rwx) : ORIGIN = 0x20000000, LENGTH = 64K
}
SECTIONS {
  .text : { *(.text .text.*) } > rom
  .rodata : { *(.rodata .rodata.* .srodata .srodata.*) } > rom
  .data : { *(.data .data.* .sdata .sdata.*) } > ram AT> rom
  .bss : { *(.sbss .sbss.* .bss .bss.*) *(COMMON) } > ram
}
