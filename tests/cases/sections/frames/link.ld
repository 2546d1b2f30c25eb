ENTRY(_start)
SECTIONS {
  .text 0x10000 : { b.o(.text*) *(.text*) }
  .eh_frame_hdr : { *(.eh_frame_hdr) }
  .eh_frame : { KEEP(*(.eh_frame)) }
  end = .;
}
