.section .rodata.str1.1, "aMS", %progbits, 1
tail: .asciz "world"
whole: .asciz "hello world"
empty: .asciz ""
only_a: .asciz "alpha"
.section .rodata.str1.4, "aMS", %progbits, 1
.balign 4
aligned: .asciz "fourfive"
.balign 4
aligned_tail: .asciz "five"
.balign 4
unaligned_tail: .asciz "ive"
.section .rodata.str2.2, "aMS", %progbits, 2
.balign 2
wide: .short 65, 66, 0
.section .rodata.cst8, "aM", %progbits, 8
.balign 8
one: .quad 1
two: .quad 2
.data
.long tail, whole, whole + 3, empty, only_a, aligned, aligned_tail, unaligned_tail, wide, one, two
