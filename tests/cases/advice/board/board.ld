/* A script without mistakes. Each case puts one in. */
ENTRY(reset)
MEMORY {
  rom (rx) : ORIGIN = 0, LENGTH = 64K
  ram (rwx) : ORIGIN = 0x20000000, LENGTH = 16K
}
SECTIONS {
  .vectors : { KEEP(*(.vectors)) } > rom
  .text : { *(.text .text.*) } > rom
  .init_array : ALIGN(4) { init_start = .; KEEP(*(.init_array)) init_end = .; } > rom
  .rodata : { *(.rodata .rodata.*) } > rom
  .data : ALIGN(4) { data_start = .; *(.data .data.*) . = ALIGN(4); data_end = .; } > ram AT> rom
  data_image = LOADADDR(.data);
  .bss : ALIGN(4) { bss_start = .; *(.bss .bss.*) . = ALIGN(4); bss_end = .; } > ram
  stack_top = ORIGIN(ram) + LENGTH(ram);
  rom_end = ORIGIN(rom) + LENGTH(rom);
}
