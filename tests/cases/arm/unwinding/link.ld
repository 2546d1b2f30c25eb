ENTRY(_start)
SECTIONS {
  .text 0x8000 : { *(SORT(.text.*)) }
  .ARM.extab : { *(.ARM.extab*) }
  .ARM.exidx : { __exidx_start = .; *(.ARM.exidx*) __exidx_end = .; }
}
