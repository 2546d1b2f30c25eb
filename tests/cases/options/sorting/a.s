.irp pair, "c,4", "a,1", "d,16", "b,4"
.macro piece name, align
.section .rodata.\name, "a"
.balign \align
\name: .byte \align
.endm
piece \pair
.purgem piece
.endr
.comm small, 1, 1
.comm large, 32, 16
.comm medium, 4, 4
.comm other, 6, 2
.comm wide, 8, 8
