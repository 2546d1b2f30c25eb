# A D function with two results, linked by tsugi and called from Node.js. LDC names no format: the first object decides.

TSUGI ?= $(abspath ../../target/release/tsugi)
DFLAGS := -mtriple=wasm32-unknown-unknown -mattr=+multivalue -betterC -Oz

.PHONY: run build/pair.wasm

run: build/pair.wasm
	wasm-validate $<
	node -p 'new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync("$<"))).exports.pair()'

# Linked on every run, because the link is what there is to see.
build/pair.wasm: pair.d
	ldc2 $(DFLAGS) -L=--no-entry -L=--verbose --linker="$(TSUGI)" $< -of=$@
