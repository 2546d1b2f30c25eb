/* QEMU's mps2-an385 board, a Cortex-M3. */
MEMORY {
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 32K
  RAM (rwx)  : ORIGIN = 0x20000000, LENGTH = 8K
}
ENTRY(Reset_Handler)

SECTIONS {
  .text : {
    KEEP(*(.vectors))
    *(.text .text.*)
    *(.rodata .rodata.*)
    . = ALIGN(4);
  } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH

  .data : ALIGN(4) {
    data_start = .;
    *(.data .data.*)
    data_end = .;
  } > RAM AT> FLASH
  data_image = LOADADDR(.data);

  .bss : {
    bss_start = .;
    *(.bss .bss.*) *(COMMON)
    bss_end = .;
  } > RAM

  .stack (NOLOAD) : ALIGN(8) {
    . += 2K;
    stack_top = .;
  } > RAM
  end = .;
}
