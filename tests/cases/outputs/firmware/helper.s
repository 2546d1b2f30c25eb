.globl helper
helper: .long counter
