start: nop; mv a0, a1; move t0, t1; not a0, a1; neg a2, a3; zext.b a0, a1; add a0, a0, a1; add a0, a1, 5; sub s0, s0, s1
seqz a0, a1; snez a0, a1; sltz a0, a1; sgtz a0, a1; sgt a0, a1, a2; sgtu a0, a1, a2; slt a0, a1, -3; sltu a0, a1, 3
and a0, a0, 15; or a0, a0, 0x7ff; xor x5, x6, -2048; sll a0, a0, 3; srl fp, fp, 31; sra t3, t4, 1; ADDI sp, sp, -64
li a0, 0; li a1, -33; li a2, 0x12345fff; li a3, 0x80000000; li a4, 0xffffff00; li a5, 1 << 12; li a6, 'A'; li a7, 010 + 0b11
li t0, 1 + 2 * 3 | 4; li t1, (7 - 2) % 3 << 4; li t2, ~5 & 0xff; li t3, 100 / -7; li t4, 0x80 >> 3 ^ 1
lui a0, 0xfffff; lui a1, 0x12345; auipc a2, 1; lui a3, %hi(0x12345f00); addi a3, a3, %lo(0x12345f00)
lb a0, -1(a1); lh a0, (a1); lw a0, 4(a1); lw ra, 12(sp); lbu t0, 2047(t1); lhu a0, 2*3(a1); sb a0, 1(a1); sh a0, 2(a1); sw a0, 4*4(sp)
lui a0, %hi(cell + 4); addi a1, a0, %lo(cell + 4); lw a2, %lo(cell + 4)(a0); sw a2, %lo(cell + 4)(a0)
la a0, cell; lla a1, cell + 8; lw a2, cell; sw a2, cell, t0; 1: auipc t0, %pcrel_hi(cell); addi t0, t0, %pcrel_lo(1b); la a0, 2f; 2:
1: beqz a0, 1b; bnez t0, 1f; blez a0, 1b; bgez a0, 1f; bltz a0, 1b; bgtz a0, 1f; bgt a0, a1, 1b; ble a0, a1, 1f; 1:
bgtu a0, a1, start; bleu a0, a1, .Lend; beq a0, a1, .; bne a0, zero, .; blt a0, a1, .Lend; bgeu a0, a1, start
j .; j .Lend; jr a0; jr 4(a0); jalr t0; jalr t0, t1; jalr t0, 8(t1); jalr t0, t1, 8; ret; call other; tail other; call .Lend
.option push; .option norvc; j other; jal other; jal t0, other; j start; nop; slli zero, zero, 31; ebreak; srai zero, zero, 7; .option pop
.option push; .option norelax; la gp, cell; call other; .option pop
ecall; ebreak; wfi; mret; sret; unimp; fence; fence rw, w; fence io, r; fence.i; fence.tso; sfence.vma; sfence.vma a0; sfence.vma a0, a1
csrr a0, mstatus; csrw mtvec, a0; csrs mie, a0; csrc mip, a0; csrwi mscratch, 31; csrsi mstatus, 8; csrci mstatus, 8; csrw 0x7c0, 1
csrrw sp, mscratch, sp; csrrs a0, mepc, zero; csrrc a0, mcause, a1; csrrwi a0, mtval, 1; csrrs a0, satp, 2; csrrci a0, mhartid, 3
rdcycle a0; rdcycleh a0; rdtime a0; rdtimeh a0; rdinstret a0; rdinstreth a0; csrr a0, pmpaddr63; csrr a0, mhpmcounter31h
mul a0, a1, a2; mulhsu a0, a1, a2; divu a0, a1, a2; rem a0, a1, a2
lr.w a0, (a1); lr.w.aq a0, 0(a1); sc.w.rl a0, a2, (a1); amoadd.w.aqrl a0, a2, (a1); amoswap.w a0, a2, (a1); amomaxu.w a0, a2, (a1)
sh1add a0, a1, a2; andn a0, a1, a2; clz a0, a1; rev8 a0, a1; orc.b a0, a1; zext.h a0, a1; ror a0, a1, 7; bset a0, a1, 31; bext a0, a1, a2
.insn r CUSTOM_0, 1, 0x7f, a0, a1, a2; .insn r4 CUSTOM_1, 2, 3, a0, a1, a2, a3; .insn i 0x0b, 3, a0, a1, -5; .insn i LOAD, 1, a0, 6(a1)
.insn s STORE, 1, a0, -70(a1); .insn u CUSTOM_2, a0, 0xabcde; .insn 0x0000100f; .insn 2, 0x0001; .insn 4, 0x10500073
.equ SIZE, 3 * 4; .set MORE, SIZE + 1; addi a0, a1, MORE /* a comment; of C */ # and another; nop
.balign 16; .word 0x0000100f, -1; .half 1; .byte 1, 0; .align 3; nop; .p2align 2
.Lend: ret
