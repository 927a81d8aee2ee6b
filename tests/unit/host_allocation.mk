# This test loads the libraries that read binaries, and asks them about small ones.
$(BUILD)/tests/test_host_allocation: | $(BUILD)/tests/linked.so $(BUILD)/tests/mini.so \
	$(BUILD)/lib/libsymlite-live.so $(BUILD)/lib/libllvm_symbolizer_wrapper.so

# A link to a stripped library, which has its compressed debug file beside it.
$(BUILD)/tests/linked.so: tests/fixtures/local_name.c | $(AFTER_DEPS)
	@mkdir -p $(@D)/real
	$(CC) -O2 -g -shared -fPIC -Wl,--build-id $< -o $(@D)/real/lib.so
	llvm-objcopy-22 --only-keep-debug --compress-debug-sections=zstd $(@D)/real/lib.so $(@D)/real/lib.debug
	llvm-objcopy-22 --strip-all --add-gnu-debuglink=$(@D)/real/lib.debug $(@D)/real/lib.so
	ln -sf real/lib.so $@

$(BUILD)/tests/mini.so: tests/fixtures/local_name.c | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(CC) -O1 -shared -fPIC -Wl,--build-id $< -o $@.full
	xz -0 -c $@.full > $@.xz
	llvm-objcopy-22 --strip-all --add-section .gnu_debugdata=$@.xz $@.full $@
