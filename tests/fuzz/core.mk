# The target for core dumps.

.PHONY: core-seeds
fuzzers: core-seeds
core-seeds: $(BUILD)/fuzz/seeds
	PYTHONPATH=tests $(PYTHON) tests/fuzz/core_seeds.py $<

$(BUILD)/fuzz_core: $(call objects,$(call sources,tools/live)) $(INGEST_OBJECTS)
$(BUILD)/fuzz_core: FUZZ_LINK = $(INGEST_LIBS)
