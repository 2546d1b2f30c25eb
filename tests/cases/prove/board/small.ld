MEMORY { FLASH (rx) : ORIGIN = 0, LENGTH = 32K  RAM (rwx) : ORIGIN = 0x20000000, LENGTH = 4K }
SECTIONS {
  .text : { *(.text .text.* .rodata .rodata.*) } > FLASH
  .data : ALIGN(8) { *(.ramfunc .data .data.*) } > RAM AT> FLASH
  .bss : { *(.bss .bss.*) } > RAM
}
