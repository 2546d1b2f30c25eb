# `make demo` links a firmware with tsugi and boots it. `make test` runs every check.
# Each first installs the Debian or Ubuntu packages that it lacks.

DEMO_PACKAGES := gcc libc6-dev gcc-riscv64-unknown-elf qemu-system-riscv/qemu-system-misc
TEST_PACKAGES := $(DEMO_PACKAGES) picolibc-riscv64-unknown-elf
TEST_PACKAGES += gcc-arm-none-eabi libnewlib-arm-none-eabi libstdc++-arm-none-eabi-newlib picolibc-arm-none-eabi
TEST_PACKAGES += gcc-aarch64-linux-gnu g++-aarch64-linux-gnu libc6-dev-arm64-cross picolibc-aarch64-linux-gnu
TEST_PACKAGES += gcc-x86-64-linux-gnu g++
TEST_PACKAGES += g++-riscv64-linux-gnu libc6-dev-riscv64-cross g++-arm-linux-gnueabihf libc6-dev-armhf-cross musl-tools elfutils
TEST_PACKAGES += qemu-system-arm qemu-user gdb-multiarch shellcheck
TEST_PACKAGES += clang-22/clang lld-22/lld llvm-22/llvm nodejs wabt ldc
TEST_PACKAGES += wasi-libc libclang-rt-22-dev-wasm32/ libc++-22-dev-wasm32/
TEST_PACKAGES += csmith libcsmith-dev

TARGET_DIR := $(abspath $(or $(CARGO_TARGET_DIR),target))
# These cases count on the behaviour of wasm-ld 22 and Clang 22.
SKIPPED = $(if $(wildcard /usr/lib/llvm-22/bin/wasm-ld),,--skip wasm/ --skip clang --skip back-end/)

.PHONY: demo test lint test-packages

demo:
	@scripts/install-packages $(DEMO_PACKAGES)
	cargo build --release --locked
	$(MAKE) -C examples/firmware run TSUGI="$(TARGET_DIR)/release/tsugi"

test: lint
	@riscv64-unknown-elf-ld --version | grep -q ' 2\.40' || \
	    echo "Note: tsugi gives GNU ld 2.40's layout. This system has another release, so some comparisons may fail."
	@$(if $(SKIPPED),echo "Note: this system has no LLVM 22. The WebAssembly, Clang and back-end tests are skipped.")
	cargo test --workspace --locked --no-fail-fast -- --quiet $(SKIPPED)

lint: test-packages
	@cargo fmt --version >/dev/null 2>&1 && cargo clippy --version >/dev/null 2>&1 || \
	    { echo "rustup will now install rustfmt and clippy."; rustup component add rustfmt clippy; }
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	grep -rlIE '^#!.*[/ ](ba)?sh$$' --exclude-dir=target --exclude-dir=.git --exclude='*.case' --exclude='*.md' --exclude='*.rs' . \
	    | xargs shellcheck

test-packages:
	@scripts/install-packages $(TEST_PACKAGES)
