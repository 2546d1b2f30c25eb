/* Flash with a hole for settings, and two banks of RAM. The command line gives their addresses. */
ENTRY(_start)
MEMORY {
  FLASH (rx) : ORIGIN = flash, LENGTH = 32K, RESERVE(flash + 0x200, 1K)
  RAM1 (rwx) : ORIGIN = ram, LENGTH = 8K, RESERVE(ram + 0x800, 64)
  RAM2 (rwx) : ORIGIN = ram + 0x8000, LENGTH = 12K
}
settings = flash + 0x200;
mailbox = ram + 0x800;
SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text.entry) *(.text .text.*) *(.rodata* .srodata*) INIT_TABLE } > FLASH
  .commands : { commands_start = .; KEEP(*(.commands)) commands_end = .; } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .eh_frame : { *(.eh_frame) } > FLASH
  .fast : { *(.fast) } > RAM2 AT> FLASH
  .data : { __global_pointer$ = . + 0x800; *(.sdata*) *(.data*) } > RAM1 | RAM2 AT> FLASH PACK(auto)
  .bss (NOLOAD) : { *(.sbss*) *(.bss*) *(COMMON) } > RAM1 | RAM2
  .noinit (NOLOAD) : { *(.noinit) } > RAM1
  .stack (NOLOAD) : ALIGN(16) { . += 1K; stack_top = .; } > RAM1
}
