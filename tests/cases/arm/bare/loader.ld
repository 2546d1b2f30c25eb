ENTRY(_start)
PHDRS { code PT_LOAD; memory PT_LOAD FLAGS(7); }
SECTIONS {
  .text 0x10000 : { *(.text*) *(.rodata*) } :code
  .data 0x20000000 : { LONG(0) *(.data*) *(.bss*) } :memory
}
