ENTRY(_start)
MEMORY { rom (rx) : ORIGIN = 0, LENGTH = 1M  ram (rwx) : ORIGIN = 0x20000000, LENGTH = 1M }
SECTIONS {
  .text : {
    LONG(ORIGIN(ram) + LENGTH(ram)) LONG(_start | 1)
    *(.text .text.*) KEEP(*(.init)) KEEP(*(.fini)) *(.rodata .rodata.*)
  } > rom
  .ARM.extab : { *(.ARM.extab*) } > rom
  .ARM.exidx : { __exidx_start = .; *(.ARM.exidx*) __exidx_end = .; } > rom
  .eh_frame : { KEEP(*(.eh_frame)) } > rom
  .init_array : {
    __init_array_start = .; KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*))) KEEP(*(.init_array)) __init_array_end = .;
  } > rom
  .fini_array : { __fini_array_start = .; KEEP(*(.fini_array*)) __fini_array_end = .; } > rom
  .data : { *(.data .data.*) } > ram
  .bss : { __bss_start__ = .; *(.bss .bss.* COMMON) __bss_end__ = .; } > ram
  end = ALIGN(8); __end__ = end;
}
