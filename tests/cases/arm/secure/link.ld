SECTIONS { .text 0x10000000 : { *(.text) } .gnu.sgstubs 0x10008000 : { gateways = .; *(.gnu.sgstubs*) } }
