# The target for the log filter. This is read before fuzz.mk, so FUZZ_BUILD is not yet set.

.PHONY: filter-seeds
fuzzers: filter-seeds
filter-seeds: $(BUILD)/fuzz/seeds
	SYMLITE_TEST_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(PYTHON) tests/fuzz/filter_seeds.py $<

$(BUILD)/fuzz_filter: $(call objects,$(call sources,tools/filter)) $(FINDER_OBJECTS) \
	$(INGEST_OBJECTS)
$(BUILD)/fuzz_filter: FUZZ_LINK = $(JSON_LIB) $(INGEST_LIBS)
