# make bench-export, the part of `make bench` with exports and the server.
# EXPORT_FLAGS=--help lists the options.

.PHONY: bench-export

$(BUILD)/bench/batches: $(call objects,tests/bench/batches.c) $(BUILD)/lib/libsymlite.so
	@mkdir -p $(@D)
	$(LINK) $< -L$(BUILD)/lib -Wl,-rpath,'$$ORIGIN/../lib' -lsymlite -o $@

bench-export: all $(BUILD)/bench/batches
	@PYTHONPATH=tests $(PYTHON) -m bench.export --build $(BUILD) $(REPEATS_FLAG) $(EXPORT_FLAGS)
