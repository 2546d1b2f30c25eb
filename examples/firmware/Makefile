# A firmware for QEMU's RISC-V `virt` board. GCC links with tsugi because -B names a folder where `ld` is a link to it.

TSUGI ?= $(abspath ../../target/release/tsugi)
CC := riscv64-unknown-elf-gcc
CFLAGS := -march=rv32imac -mabi=ilp32 -Os -g -Wall -Wextra -Werror -ffreestanding -ffunction-sections -fdata-sections
LDFLAGS := -Bbuild/bin -nostdlib -T board.ld -Wl,--gc-sections,--print-memory-usage

.PHONY: run build/firmware.elf

run: build/firmware.elf
	timeout --foreground 20 qemu-system-riscv32 -M virt -bios none -display none -monitor none -serial stdio -kernel $<

# Linked on every run, because the link is what there is to see.
build/firmware.elf: build/start.o build/main.o
	test -x "$(TSUGI)" && mkdir -p build/bin && ln -sf "$(TSUGI)" build/bin/ld
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -lgcc -o $@

build/%.o: %.c | build
	$(CC) $(CFLAGS) -c $< -o $@

build/%.o: %.S | build
	$(CC) $(CFLAGS) -c $< -o $@

build:
	mkdir -p $@
