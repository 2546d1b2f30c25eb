/* Every static relocation, written so that nothing is relaxed. */
.option norelax
.globl _start
_start:
  beq a0, a1, near
  jal ra, near
  c.beqz a0, near
  c.j near
  call near
  call near@plt
  .reloc ., R_RISCV_CALL, near
  auipc ra, 0
  jalr ra, 0(ra)
  lui a0, %hi(datum + 0x800)
  addi a0, a0, %lo(datum + 0x800)
  sw a1, %lo(datum + 0x800)(a0)
  j 2f
1:sw a1, %pcrel_lo(2f)(a0)
2:auipc a0, %pcrel_hi(datum - 4)
  lw a1, %pcrel_lo(2b)(a0)
3:auipc a0, %got_pcrel_hi(datum)
  lw a0, %pcrel_lo(3b)(a0)
  lui a0, %tprel_hi(local + 0x800)
  add a0, a0, tp, %tprel_add(local + 0x800)
  lw a1, %tprel_lo(local + 0x800)(a0)
  sw a1, %tprel_lo(local + 0x800)(a0)
  .reloc ., R_RISCV_NONE, datum

.section .text.near, "ax"
.globl near
near: ret

.data
.globl datum
datum: .4byte near + 1
  .8byte near + 2
.irp bits, 8, 16, 32, 64
  .reloc ., R_RISCV_ADD\bits, near
  .reloc ., R_RISCV_SUB\bits, _start
  .fill \bits / 8, 1, 0x41
.endr
.irp bits, 6, 8, 16, 32
  .reloc ., R_RISCV_SET\bits, near
  .reloc ., R_RISCV_SUB\bits, _start
  .4byte 0xffffffff
.endr
  .reloc ., R_RISCV_32_PCREL, near
  .4byte 0

.section .tdata, "awT"
  .space 8
local: .4byte 1
.section .debug_info
  .dtprelword local
  .dtpreldword local
