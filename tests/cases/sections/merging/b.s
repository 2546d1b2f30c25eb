.section .rodata.other.str1.1, "aMS", %progbits, 1
.Lsame: .asciz "hello world"
.Llonger: .asciz "an alpha"
.Lnew: .asciz "beta"
.section .rodata.str2.2, "aMS", %progbits, 2
.balign 2
.Lwide: .short 66, 0
.section .rodata.cst8, "aM", %progbits, 8
.balign 8
.Lthree: .quad 3
.Ltwo: .quad 2
.data
.long .Lsame, .Llonger, .Lnew + 1, .Lwide, .Lthree, .Ltwo
