/* QEMU's `virt` board starts at 0x80000000. Its first 64 KiB play the part of flash. */
ENTRY(reset)

MEMORY {
  FLASH (rx) : ORIGIN = 0x80000000, LENGTH = 64K
  RAM  (rwx) : ORIGIN = 0x80100000, LENGTH = 16K
}

uart = 0x10000000;
power_control = 0x100000;

SECTIONS {
  .text : { KEEP(*(.text.reset)) *(.text .text.*) } > FLASH
  .rodata : { *(.rodata .rodata.* .srodata .srodata.*) } > FLASH

  .init_array : ALIGN(4) {
    constructors_start = .;
    KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*) .init_array))
    constructors_end = .;
  } > FLASH

  /* Runs in RAM; the start-up code copies its first values from flash. */
  .data : ALIGN(4) {
    data_start = .;
    *(.data .data.*)
    __global_pointer$ = . + 0x800;
    *(.sdata .sdata.*)
    . = ALIGN(4);
    data_end = .;
  } > RAM AT> FLASH
  data_image = LOADADDR(.data);

  .bss (NOLOAD) : ALIGN(4) {
    bss_start = .;
    *(.sbss .sbss.* .bss .bss.* COMMON)
    . = ALIGN(4);
    bss_end = .;
  } > RAM

  stack_top = ORIGIN(RAM) + LENGTH(RAM);
  ASSERT(stack_top - bss_end >= 2K, "less than 2 KiB of RAM is left for the stack")
}
