# One link gives the image that is flashed. It boots in QEMU from the .bin and from the .hex, with RAM full of garbage.
#
#     make BOARD=rv32
#     make BOARD=cortex-m

TSUGI ?= $(abspath ../../target/release/tsugi)
BOARD ?= rv32
OUT := build/$(BOARD)

ifeq ($(BOARD),rv32)
CC := riscv64-unknown-elf-gcc
CPU := -march=rv32imac -mabi=ilp32
QEMU := qemu-system-riscv32 -M virt -bios none -serial stdio
FLASH := 0x80000000
BANKS := 0x80100000 0x80200000
else ifeq ($(BOARD),cortex-m)
CC := arm-none-eabi-gcc
CPU := -mcpu=cortex-m3 -mthumb
QEMU := qemu-system-arm -M mps2-an385 -serial stdio -semihosting
FLASH := 0
BANKS := 0x20000000 0x21000000
else
$(error BOARD is rv32 or cortex-m)
endif

CFLAGS := $(CPU) -Os -g -Wall -Wextra -Werror -ffreestanding -ffunction-sections -fdata-sections
LDFLAGS := -Bbuild/tools -nostdlib -T $(BOARD).ld -T sections.ld -Wl,--gc-sections,--shrink
OBJECTS := $(addprefix $(OUT)/,$(BOARD).o main.o digests.o tsugi_init.o)
BOOT := timeout --foreground 20 $(QEMU) -display none -monitor none \
	$(foreach bank,$(BANKS),-device loader,file=build/garbage,addr=$(bank),force-raw=on)

.PHONY: run $(OUT)/app.elf

run: $(OUT)/app.elf build/garbage
	"$(TSUGI)" size $(OUT)/app.json
	"$(TSUGI)" stack $(OUT)/app.json
	$(BOOT) -device loader,file=$(OUT)/app.bin,addr=$(FLASH),force-raw=on
	$(BOOT) -device loader,file=$(OUT)/app.hex

# Linked on every run, because the link is what there is to see.
$(OUT)/app.elf: $(OBJECTS)
	ln -sf "$(TSUGI)" build/tools/ld
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@ -Wl,--also=$(OUT)/app.bin,--also=$(OUT)/app.hex,--report=$(OUT)/app.json

build/tools/tsugi_init.c:
	"$(TSUGI)" setup build/tools >/dev/null

$(OUT)/tsugi_init.o: build/tools/tsugi_init.c | $(OUT)
	$(CC) $(CFLAGS) -c $< -o $@

$(OUT)/%.o: %.c firmware.h | $(OUT)
	$(CC) $(CFLAGS) -c $< -o $@

build/garbage: | $(OUT)
	yes garbage | head -c 8192 >$@

$(OUT):
	mkdir -p $@
