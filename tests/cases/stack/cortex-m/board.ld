ENTRY(Reset_Handler)
MEMORY {
  FLASH (rx) : ORIGIN = 0x8000000, LENGTH = 64K
  RAM (rwx) : ORIGIN = 0x20000000, LENGTH = 16K
}
SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text .text.*) *(.rodata .rodata.*) } > FLASH
  .data : ALIGN(4) { *(.ramfunc*) *(.data .data.*) } > RAM AT> FLASH
  .bss : { *(.bss .bss.*) } > RAM
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
