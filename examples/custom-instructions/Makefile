# Compiles one program with and without the instructions of bitmanip.isa, compares the sizes, and runs both.

TSUGI ?= ../../target/release/tsugi
CLANG ?= clang-22
CROSS ?= riscv64-unknown-elf-
BUILD ?= build
TARGET := -march=rv32im -mabi=ilp32

.PHONY: run clean

run: $(BUILD)/plain.elf $(BUILD)/custom.elf $(BUILD)/plain.o $(BUILD)/custom.o
	$(CROSS)size $(BUILD)/plain.o $(BUILD)/custom.o
	qemu-riscv32 $(BUILD)/plain.elf
	qemu-riscv32 -cpu rv32,zba=true,zbb=true,zbs=true $(BUILD)/custom.elf

$(BUILD)/digest.bc: digest.c
	mkdir -p $(BUILD)
	$(CLANG) --target=riscv32 $(TARGET) -O2 -ffreestanding -c -emit-llvm $< -o $@

$(BUILD)/plain.o: $(BUILD)/digest.bc
	"$(TSUGI)" compile $< -o $@

$(BUILD)/custom.o: $(BUILD)/digest.bc bitmanip.isa
	"$(TSUGI)" compile --isa bitmanip.isa $< -o $@

$(BUILD)/%.elf: $(BUILD)/%.o start.s
	$(CROSS)gcc $(TARGET) -nostdlib $^ -o $@

clean:
	rm -rf $(BUILD)
