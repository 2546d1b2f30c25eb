ENTRY(_start)
SECTIONS {
  .text 0x10000 : { *(.text*) }
  .tdata 0x20000 : { *(.tdata*) }
  .tbss : { *(.tbss*) }
  .got : { *(.got.plt) *(.got) }
  /DISCARD/ : { *(.eh_frame) }
}
