# An ordinary Cortex-M project, which links with GNU ld until LDFLAGS says otherwise. The manual's examples start from it.

CC := arm-none-eabi-gcc
CFLAGS := -mcpu=cortex-m3 -mthumb -Os -g -Wall -Wextra -ffunction-sections -fdata-sections
OBJECTS := startup.o main.o flash.o
MAKEFLAGS += --silent

# Linked on every run, so that a change of LDFLAGS shows.
.PHONY: app.elf run
app.elf: $(OBJECTS)
	$(CC) $(CFLAGS) --specs=nano.specs --specs=nosys.specs -nostartfiles -T board.ld -Wl,--gc-sections $^ -o $@ $(LDFLAGS)

# Boots what was linked last.
IMAGE := app.elf
run:
	qemu-system-arm -M mps2-an385 -display none -monitor none -semihosting -device loader,file=$(IMAGE)
