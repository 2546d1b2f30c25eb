.globl x
x: .long y
