ENTRY(reset)

/* The reserved range. A bootloader keeps its settings there, so the checksums leave it out. */
settings_start = ORIGIN(FLASH) + 2K;
settings_end = settings_start + 1K;

SECTIONS {
  .start : { image_start = .; KEEP(*(.start)) } > FLASH
  /* This flows around the settings. */
  .text : { *(.text .text.*) *(.rodata .rodata.* .srodata .srodata.*) INIT_TABLE } > FLASH

  /* As large as the code can need, and no larger. */
  .stack (NOLOAD) : ALIGN(16) { . += ALIGN(STACK_DEPTH(reset), 16); stack_top = .; } > RAM1
  .data : { *(.data .data.* .sdata .sdata.*) } > RAM1 AT> FLASH PACK(auto)
  .bss : { *(.bss .bss.* .sbss .sbss.*) } > RAM1 | RAM2

  /* The CRC covers the digest too. */
  .seal : ALIGN(256) {
    image_digest = .;
    SHA256(image_start, settings_start, settings_end, image_digest)
    image_crc = .;
    LONG(CRC32(image_start, settings_start, settings_end, image_crc))
  } > FLASH
}
