/* A script without mistakes, for `small.s`. Each check puts one in. */
ENTRY(_start)
MEMORY {
  FLASH : ORIGIN = 0x8000000, LENGTH = 16K, RESERVE(0x8001000, 1K)
  RAM1 : ORIGIN = 0x20000000, LENGTH = 1K
  RAM2 : ORIGIN = 0x10000000, LENGTH = 2K
}
SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) INIT_TABLE } > FLASH
  .data : { *(.data*) } > RAM1 AT> FLASH PACK(auto)
  .bss : { *(.bss*) } > RAM1 | RAM2
  .stack (NOLOAD) : { . += 256; stack_top = .; } > RAM1
}
