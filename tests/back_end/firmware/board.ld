/* QEMU's virt machine, which loads all of the program into RAM. */
ENTRY(_start)
SECTIONS {
  . = 0x80000000;
  .text : { KEEP(*(.start)) *(.text*) }
  .rodata : { *(.rodata* .srodata*) }
  .data ALIGN(0x1000) : { __global_pointer$ = . + 0x800; *(.data* .sdata* .sbss* .bss*) }
  stack_top = ALIGN(. + 0x1000, 16);
}
