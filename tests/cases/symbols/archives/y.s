.globl y
y: .long z
