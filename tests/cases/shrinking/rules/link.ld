SECTIONS {
    .text 0x1000 : { *(.text .text.*) KEEP(*(.kept.*)) *(SORT(.sorted.*)) }
    .ram 0x20000 : { *(.ram.*) }
}
