# The targets for execution traces.

.PHONY: execution-seeds
fuzzers: execution-seeds
execution-seeds: $(FUZZ_BUILD)/seeds
	PYTHONPATH=tests $(PYTHON) tests/fuzz/execution_seeds.py $<

$(BUILD)/fuzz_qemu $(BUILD)/fuzz_etrace: $(call objects,tests/fuzz/recording.c) $(INGEST_OBJECTS)
$(BUILD)/fuzz_qemu $(BUILD)/fuzz_etrace: FUZZ_LINK = $(INGEST_LIBS)
