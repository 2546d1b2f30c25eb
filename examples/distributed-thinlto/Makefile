# ThinLTO with a job for each module, which `make -j` or a build farm can run anywhere.

TSUGI ?= $(abspath ../../target/release/tsugi)
CLANG ?= clang-22
MODULES := main square
LINK = $(CLANG) --ld-path="$(TSUGI)"

.PHONY: run
run: build/program
	$<

# 1. Each source becomes bitcode with a summary.
build/%.o: %.c
	@mkdir -p build
	$(CLANG) -O2 -flto=thin -c $< -o $@

# 2. The thin link reads only summaries, and writes an index for each module: NAME.o.thinlto.bc.
#    NAME.o.imports lists the other modules that its job needs.
build/modules: $(MODULES:%=build/%.o)
	$(LINK) $^ -Wl,--thinlto-index-only=$@,--thinlto-emit-imports-files -o build/program

# 3. Each module is optimised and compiled on its own.
build/%.native.o: build/%.o build/modules
	$(CLANG) -O2 -x ir $< -fthinlto-index=$<.thinlto.bc -c -o $@

# 4. An ordinary link.
build/program: $(MODULES:%=build/%.native.o)
	$(LINK) $^ -o $@
