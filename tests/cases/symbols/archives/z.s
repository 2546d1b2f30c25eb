.globl z
z: .long 3
