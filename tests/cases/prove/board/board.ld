/* The stack is exactly as large as the linker says, with a guard below it. `ram.ld` holds the rules for RAM. */
ENTRY(_start)
MEMORY {
  FLASH (rx) : ORIGIN = flash, LENGTH = 32K
  RAM (rwx) : ORIGIN = ram, LENGTH = 64K
}
SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text.entry) *(.text .text.*) } > FLASH
  .rodata : { *(.rodata .rodata.* .srodata .srodata.*) } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .eh_frame : { *(.eh_frame) } > FLASH
  .data : ALIGN(16) {
    data_start = .;
    INCLUDE ram.ld
    *(.data .data.* .sdata .sdata.*)
    . = ALIGN(16);
    data_end = .;
  } > RAM AT> FLASH
  data_image = LOADADDR(.data);
  flash_end = data_image + SIZEOF(.data);
  .bss : ALIGN(16) { *(.bss .bss.* .sbss .sbss.*) . = ALIGN(16); bss_end = .; } > RAM
  .stack (NOLOAD) : ALIGN(16) {
    guard = .;
    . += 256 + (-STACK_DEPTH(reset) & 15);
    stack_bottom = .;
    . += STACK_DEPTH(reset);
    stack_top = .;
  } > RAM
}
