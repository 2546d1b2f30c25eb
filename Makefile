# `make demo` links two firmwares with tsugi and boots them. `make test` runs every check.
# Each first installs the Debian or Ubuntu packages that it lacks.

DEMO_PACKAGES := gcc libc6-dev gcc-riscv64-unknown-elf qemu-system-riscv/qemu-system-misc
TEST_PACKAGES := $(DEMO_PACKAGES) picolibc-riscv64-unknown-elf
TEST_PACKAGES += gcc-arm-none-eabi libnewlib-arm-none-eabi libstdc++-arm-none-eabi-newlib picolibc-arm-none-eabi
TEST_PACKAGES += gcc-aarch64-linux-gnu g++-aarch64-linux-gnu libc6-dev-arm64-cross picolibc-aarch64-linux-gnu
TEST_PACKAGES += gcc-x86-64-linux-gnu g++ gcc-i686-linux-gnu libc6-dev-i386-cross
TEST_PACKAGES += g++-riscv64-linux-gnu libc6-dev-riscv64-cross g++-arm-linux-gnueabihf libc6-dev-armhf-cross musl-tools elfutils
TEST_PACKAGES += qemu-system-arm qemu-system-x86 qemu-user gdb-multiarch shellcheck python3 jq
TEST_PACKAGES += clang-22/clang lld-22/lld llvm-22/llvm nodejs wabt ldc
TEST_PACKAGES += wasi-libc libclang-rt-22-dev-wasm32/ libc++-22-dev-wasm32/
TEST_PACKAGES += gcc-mingw-w64-x86-64-win32 wine wine64/
TEST_PACKAGES += csmith libcsmith-dev
TEST_PACKAGES += npm chromium/chromium-browser firefox-esr/firefox cmake meson zsh fish man-db strace flake8 mypy

BENCH_PACKAGES := python3 g++ clang-22 lld-22 llvm-22-dev libclang-22-dev libpolly-22-dev zlib1g-dev libzstd-dev nodejs
BENCH_PACKAGES += gcc-arm-none-eabi libnewlib-arm-none-eabi libstdc++-arm-none-eabi-newlib binutils-riscv64-unknown-elf
BENCH_PACKAGES += qemu-system-arm qemu-system-x86 linux-source-6.1 flex bison bc libelf-dev libssl-dev mold

DIST_PACKAGES := gcc-x86-64-linux-gnu libc6-dev gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-mingw-w64-x86-64-win32 zip

SHRINK_PACKAGES := python3 gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf qemu-system-riscv/qemu-system-misc
SHRINK_PACKAGES += gcc-arm-none-eabi picolibc-arm-none-eabi qemu-system-arm

TARGET_DIR := $(abspath $(or $(CARGO_TARGET_DIR),target))
RUST_TARGET := thumbv7m-none-eabi
# These cases count on the behaviour of wasm-ld, lld and Clang 22.
SKIPPED = $(if $(wildcard /usr/lib/llvm-22/bin/wasm-ld),,--skip wasm/ --skip webassembly --skip clang --skip back-end --skip dialects/)

# These are also linked under Wine. A slash alone stands for all.
WINDOWS_CASES ?= programs/ banks/ shrinking/idioms

.PHONY: bench bench-shrink demo dist test lint test-packages

demo:
	@scripts/install-packages $(DEMO_PACKAGES)
	cargo build --release --locked
	$(MAKE) -C examples/firmware run TSUGI="$(TARGET_DIR)/release/tsugi"
	$(MAKE) -C examples/image run BOARD=rv32 TSUGI="$(TARGET_DIR)/release/tsugi"
	@if command -v arm-none-eabi-gcc >/dev/null && command -v qemu-system-arm >/dev/null; \
	then $(MAKE) -C examples/image run BOARD=cortex-m TSUGI="$(TARGET_DIR)/release/tsugi"; \
	else echo "With gcc-arm-none-eabi and qemu-system-arm installed, it boots on a Cortex-M too."; fi

# WORKLOADS="hello firmware" builds only those.
BENCH_DIR ?= $(TARGET_DIR)/bench
bench: bench-shrink
	@scripts/install-packages $(BENCH_PACKAGES)
	cargo build --release --locked
	test -x "$(BENCH_DIR)/bin/wild" || cargo install --locked wild-linker --version 0.10.0 --root "$(BENCH_DIR)"
	! command -v micromamba >/dev/null || test -x "$(BENCH_DIR)/mold/bin/mold" || \
	    micromamba create -qy -p "$(BENCH_DIR)/mold" -c conda-forge mold=2.40.4
	bench/make-workloads "$(BENCH_DIR)" $(WORKLOADS)
	PATH="$(BENCH_DIR)/bin:$(BENCH_DIR)/mold/bin:$$PATH" bench/race.py "$(TARGET_DIR)/release/tsugi" "$(BENCH_DIR)" --chart "$(BENCH_DIR)/chart.svg"
	bench/scaling.py "$(TARGET_DIR)/release/tsugi"

# PROGRAMS="sensor zlib" builds only those.
bench-shrink:
	@scripts/install-packages $(SHRINK_PACKAGES)
	cargo build --release --locked
	bench/make-firmware "$(BENCH_DIR)/shrink" $(PROGRAMS)
	bench/shrink.py "$(TARGET_DIR)/release/tsugi" "$(BENCH_DIR)/shrink" --chart "$(BENCH_DIR)/shrink.svg"

# TSUGI=PATH packs a program that is built already.
HOSTS ?= x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu x86_64-pc-windows-gnu
dist:
ifdef TSUGI
	scripts/dist "$(TSUGI)" "$(TARGET_DIR)/dist"
else
	@scripts/install-packages $(DIST_PACKAGES)
	scripts/dist-hosts "$(TARGET_DIR)" $(HOSTS)
endif

test: lint
	@riscv64-unknown-elf-ld --version | grep -q ' 2\.40' || \
	    echo "Note: tsugi gives GNU ld 2.40's layout. This system has another release, so some comparisons may fail."
	@$(if $(SKIPPED),echo "Note: this system has no LLVM 22. The tests of WebAssembly and Clang and the back end are skipped.")
	cargo test --workspace --locked --no-fail-fast -- --quiet $(SKIPPED)
	scripts/test-windows $(WINDOWS_CASES)

lint: test-packages
	@cargo fmt --version >/dev/null 2>&1 && cargo clippy --version >/dev/null 2>&1 || \
	    { echo "rustup will now install rustfmt and clippy."; rustup component add rustfmt clippy; }
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	@# Only these two crates have code for macOS. Nothing is linked, so any C compiler will do. test-windows lints for Windows.
	CRATE_CC_NO_DEFAULTS=1 scripts/cargo-for aarch64-apple-darwin clippy --locked -p tsugi-sys -p tsugi-lto -- -D warnings
	$(CC) -fsyntax-only -Wall -Wextra -Werror crates/lto/src/host/message.c
	grep -rlIE '^#!.*[/ ](ba)?sh$$' --exclude-dir=target --exclude-dir=.git --exclude-dir=node_modules \
	    --exclude-dir=corpus --exclude-dir=artifacts --exclude='*.case' --exclude='*.md' --exclude='*.rs' . | xargs shellcheck
	node_modules/.bin/biome ci --error-on-warnings
	node_modules/.bin/tsc
	flake8 --max-line-length 120 bench
	mypy --strict --cache-dir "$(TARGET_DIR)/mypy" bench

test-packages:
	@scripts/install-packages $(TEST_PACKAGES)
	@test node_modules/.package-lock.json -nt package-lock.json || \
	    { echo "npm will now install the tools that check the report page, in node_modules."; npm ci --no-audit --no-fund; }
	@test -d "$$(rustc --print target-libdir --target $(RUST_TARGET))" || test -n "$$TSUGI_TEST_RUST_LIBRARY" || \
	    { echo "rustup will now install the target $(RUST_TARGET)."; rustup target add $(RUST_TARGET); } || \
	    echo "Note: that failed, so the bare-metal Rust test is ignored."
