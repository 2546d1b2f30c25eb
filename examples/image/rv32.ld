/* QEMU's `virt` board. Its one RAM plays the flash and both banks. */
MEMORY {
  FLASH (rx) : ORIGIN = 0x80000000, LENGTH = 64K, FILL = 0xff, RESERVE(0x80000800, 1K)
  RAM1 (rwx) : ORIGIN = 0x80100000, LENGTH = 8K
  RAM2 (rwx) : ORIGIN = 0x80200000, LENGTH = 8K
}
