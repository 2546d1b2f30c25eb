?!library ENTRY(_start)
SECTIONS {
?!movable   PROVIDE(__executable_start = SEGMENT_START("text-segment", @BASE));
?movable ?!library   . = SEGMENT_START("text-segment", @BASE); PROVIDE(__executable_start = .);
?hosted   . = SEGMENT_START("text-segment", @BASE) + SIZEOF_HEADERS;
?!hosted   . = SEGMENT_START("text-segment", @BASE);

  /* What the dynamic loader reads. */
  .interp : { *(.interp) }
  .note.gnu.property : { *(.note.gnu.property) }
  .note.gnu.build-id : { *(.note.gnu.build-id) }
  .hash : { *(.hash) }
  .gnu.hash : { *(.gnu.hash) }
  .dynsym : { *(.dynsym) }
  .dynstr : { *(.dynstr) }
  .gnu.version : { *(.gnu.version) }
  .gnu.version_d : { *(.gnu.version_d) }
  .gnu.version_r : { *(.gnu.version_r) }
  .@REL.dyn : { *(.@REL.dyn .@REL.got) }
  .@REL.plt : {
    *(.@REL.plt)
    PROVIDE_HIDDEN(__@REL_iplt_start = .);
    *(.@REL.iplt)
    PROVIDE_HIDDEN(__@REL_iplt_end = .);
  }
  .relr.dyn : { *(.relr.dyn) }

  /* Code. What seldom runs is kept together, so that its pages need not be read. */
?separate-code   . = ALIGN(CONSTANT(MAXPAGESIZE));
  .init : { KEEP(*(SORT_NONE(.init))) }@FILL
?!arm ?!arm-family   .plt : { *(.plt) *(.iplt) }
?!arm ?arm-family   .plt : ALIGN(16) { *(.plt) *(.iplt) }
?arm   .plt : { *(.plt) }
?arm   .iplt : { *(.iplt) }
?text-prefixes   .text.unlikely : { *(.text.unlikely .text.unlikely.*) }@FILL
?text-prefixes   .text.exit : { *(.text.exit .text.exit.*) }@FILL
?text-prefixes   .text.startup : { *(.text.startup .text.startup.*) }@FILL
?text-prefixes   .text.hot : { *(.text.hot .text.hot.*) }@FILL
?text-prefixes   .text.split : { *(.text.split .text.split.*) }@FILL
?text-prefixes   .text.unknown : { *(.text.unknown .text.unknown.*) }@FILL
  .text : {
?!ordered     *(.text.unlikely .text.unlikely.* .text.*_unlikely)
?!ordered     *(.text.exit .text.exit.*)
?!ordered     *(.text.startup .text.startup.*)
?!ordered     *(.text.hot .text.hot.*)
?!ordered     *(SORT(.text.sorted.*))
    *(.text .text.* .gnu.linkonce.t.* .stub)
?arm     *(.glue_7t) *(.glue_7) *(.vfp11_veneer) *(.v4_bx)
  }@FILL
  .fini : { KEEP(*(SORT_NONE(.fini))) }@FILL
  PROVIDE(etext = .); PROVIDE(_etext = .); PROVIDE(__etext = .);

  /* Constants and unwind tables. */
?separate-code   . = SEGMENT_START("rodata-segment", ALIGN(CONSTANT(MAXPAGESIZE)));
  .rodata : { *(.rodata .rodata.* .gnu.linkonce.r.*) }
  .rodata1 : { *(.rodata1) }
?riscv   .sdata2 : { *(.sdata2 .sdata2.* .gnu.linkonce.s2.*) }
?riscv   .sbss2 : { *(.sbss2 .sbss2.* .gnu.linkonce.sb2.*) }
?arm   .ARM.extab : { *(.ARM.extab* .gnu.linkonce.armextab.*) }
?arm   .ARM.exidx : {
?arm     PROVIDE_HIDDEN(__exidx_start = .);
?arm     *(.ARM.exidx* .gnu.linkonce.armexidx.*)
?arm     PROVIDE_HIDDEN(__exidx_end = .);
?arm   }
  .eh_frame_hdr : { *(.eh_frame_hdr) }
  .eh_frame : ONLY_IF_RO { KEEP(*(.eh_frame)) }
  .gcc_except_table : ONLY_IF_RO { *(.gcc_except_table .gcc_except_table.*) }
  .gnu_extab : ONLY_IF_RO { *(.gnu_extab) }
  .exception_ranges : ONLY_IF_RO { *(.exception_ranges .exception_ranges.*) }

  /* Data that is written only while the program is loaded. */
?own-data-page ?hosted   . = DATA_SEGMENT_ALIGN(CONSTANT(MAXPAGESIZE), CONSTANT(COMMONPAGESIZE));
?own-data-page ?!hosted   . = ALIGN(CONSTANT(MAXPAGESIZE)) + . % CONSTANT(MAXPAGESIZE);
  .eh_frame : ONLY_IF_RW { KEEP(*(.eh_frame)) }
  .gcc_except_table : ONLY_IF_RW { *(.gcc_except_table .gcc_except_table.*) }
  .gnu_extab : ONLY_IF_RW { *(.gnu_extab) }
  .exception_ranges : ONLY_IF_RW { *(.exception_ranges .exception_ranges.*) }
  .tdata : { PROVIDE_HIDDEN(__tdata_start = .); *(.tdata .tdata.* .gnu.linkonce.td.*) }
  .tbss : { *(.tbss .tbss.* .gnu.linkonce.tb.*) *(.tcommon) }
  .preinit_array : {
    PROVIDE_HIDDEN(__preinit_array_start = .);
    KEEP(*(.preinit_array))
    PROVIDE_HIDDEN(__preinit_array_end = .);
  }
  .init_array : {
    PROVIDE_HIDDEN(__init_array_start = .);
?!separate-ctors     KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*) SORT_BY_INIT_PRIORITY(.ctors.*)))
?!separate-ctors     KEEP(*(.init_array EXCLUDE_FILE(*crtbegin*.o *crtend*.o) .ctors))
?separate-ctors     KEEP(*(SORT_BY_INIT_PRIORITY(.init_array .init_array.*)))
    PROVIDE_HIDDEN(__init_array_end = .);
  }
  .fini_array : {
    PROVIDE_HIDDEN(__fini_array_start = .);
?!separate-ctors     KEEP(*(SORT_BY_INIT_PRIORITY(.fini_array.*) SORT_BY_INIT_PRIORITY(.dtors.*)))
?!separate-ctors     KEEP(*(.fini_array EXCLUDE_FILE(*crtbegin*.o *crtend*.o) .dtors))
?separate-ctors     KEEP(*(SORT_BY_INIT_PRIORITY(.fini_array .fini_array.*)))
    PROVIDE_HIDDEN(__fini_array_end = .);
  }
?!separate-ctors   .ctors : { KEEP(*(.ctors)) }
?separate-ctors   .ctors : {
?separate-ctors     KEEP(*crtbegin*.o(.ctors)) KEEP(*(EXCLUDE_FILE(*crtend*.o) .ctors))
?separate-ctors     KEEP(*(SORT(.ctors.*))) KEEP(*(.ctors))
?separate-ctors   }
?!separate-ctors   .dtors : { KEEP(*(.dtors)) }
?separate-ctors   .dtors : {
?separate-ctors     KEEP(*crtbegin*.o(.dtors)) KEEP(*(EXCLUDE_FILE(*crtend*.o) .dtors))
?separate-ctors     KEEP(*(SORT(.dtors.*))) KEEP(*(.dtors))
?separate-ctors   }
  .jcr : { KEEP(*(.jcr)) }
  .data.rel.ro : {
    *(.data.rel.ro.local* .gnu.linkonce.d.rel.ro.local.*)
    *(.data.rel.ro .data.rel.ro.* .gnu.linkonce.d.rel.ro.*)
  }
  .dynamic : { *(.dynamic) }
?early-got ?now   .got : { *(.got.plt) *(.igot.plt) *(.got) }
?early-got ?!arm ?!now   .got : { *(.got) }
?own-data-page ?hosted ?now   . = DATA_SEGMENT_RELRO_END(0, .);
?own-data-page ?linux ?!arm ?!now   . = DATA_SEGMENT_RELRO_END(SIZEOF(.got.plt) >= @RESERVED ? @RESERVED : 0, .);
?own-data-page ?linux ?arm ?!now   . = DATA_SEGMENT_RELRO_END(0, .);
?own-data-page ?riscv ?!now   . = DATA_SEGMENT_RELRO_END(0, .);

  /* Data. */
?arm-family ?!arm ?!linux   .got : { *(.got) }
?!arm ?!riscv   .got.plt : { *(.got.plt) *(.igot.plt) }
?arm   .got : { *(.got.plt) *(.igot.plt) *(.got) }
  .data : {
?!library ?riscv     __DATA_BEGIN__ = .;
?arm-family ?!linux ?!library     __data_start = .;
?arm-family     PROVIDE(__data_start = .);
    *(.data .data.* .gnu.linkonce.d.*)
  }
  /* Orphans with initial values go before this, and so lie below _edata and __bss_start. */
  .data1 : { *(.data1) }
?riscv ?dynamic   .got.plt : { *(.got.plt) *(.igot.plt) }
?riscv ?!dynamic   .got : { *(.got.plt) *(.igot.plt) *(.got) }
?riscv   /* Small variables lie together, within reach of the global pointer. */
?riscv   .sdata : {
?!library ?riscv     __SDATA_BEGIN__ = .;
?riscv     *(.srodata.cst16) *(.srodata.cst8) *(.srodata.cst4) *(.srodata.cst2) *(.srodata .srodata.*)
?riscv     *(.sdata .sdata.* .gnu.linkonce.s.*)
?riscv   }
?!library   _edata = .; PROVIDE(edata = .);
?library   PROVIDE(_edata = .); PROVIDE(edata = .);
?arm ?!linux   /* Loaded once, and not set again by a reset. */
?arm ?!linux   .persistent : {
?arm ?!linux     . = ALIGN(4); PROVIDE(__persistent_start = .);
?arm ?!linux     *(.persistent .persistent.* .gnu.linkonce.p.*)
?arm ?!linux     . = ALIGN(4); PROVIDE(__persistent_end = .);
?arm ?!linux   }
?!x86   . = .;
?!library   __bss_start = .;
?library   PROVIDE(__bss_start = .);
?!library ?arm-family   __bss_start__ = .;
?riscv   .sbss : { *(.dynsbss) *(.sbss .sbss.* .gnu.linkonce.sb.*) *(.scommon) }
  .bss : {
    *(.dynbss)
    *(.bss .bss.* .gnu.linkonce.b.*)
    *(COMMON)
?dot-is-offset     . = ALIGN(. != 0 ? @WORD : 1);
  }
?!library ?arm-family   __bss_end__ = .; _bss_end__ = .;
?arm ?!linux   /* Neither loaded nor cleared. */
?arm ?!linux   .noinit (NOLOAD) : {
?arm ?!linux     . = ALIGN(4); PROVIDE(__noinit_start = .);
?arm ?!linux     *(.noinit .noinit.* .gnu.linkonce.n.*)
?arm ?!linux     . = ALIGN(4); PROVIDE(__noinit_end = .);
?arm ?!linux   }
?x86-64   .lbss : { *(.dynlbss) *(.lbss .lbss.* .gnu.linkonce.lb.*) *(LARGE_COMMON) }
?x86-64   /* Large data comes last, so that it does not push the rest out of the code's reach. */
?x86-64   . = SEGMENT_START("ldata-segment", .);
?x86-64   .lrodata ALIGN(CONSTANT(MAXPAGESIZE)) + . % CONSTANT(MAXPAGESIZE) : { *(.lrodata .lrodata.* .gnu.linkonce.lr.*) }
?x86-64   .ldata ALIGN(CONSTANT(MAXPAGESIZE)) + . % CONSTANT(MAXPAGESIZE) : { *(.ldata .ldata.* .gnu.linkonce.l.*) }
  . = ALIGN(@WORD);
?!library ?riscv   __BSS_END__ = .;
?!library ?riscv   __global_pointer$ = MIN(__SDATA_BEGIN__ + 0x800, MAX(__DATA_BEGIN__ + 0x800, __BSS_END__ - 0x800));
?!library ?arm-family   __end__ = .;
?!library   _end = .; PROVIDE(end = .);
?library   PROVIDE(_end = .); PROVIDE(end = .);
?own-data-page ?hosted   . = DATA_SEGMENT_END(.);
?arm-family ?!linux   .stack 0x80000 : { _stack = .; *(.stack) }

  .comment 0 : { *(.comment) }
  /DISCARD/ : { *(.gnu_debuglink .gnu.lto_*) }
}
