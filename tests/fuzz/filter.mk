# The target for the log filter.

.PHONY: filter-seeds
fuzzers: filter-seeds
filter-seeds: $(FUZZ_BUILD)/seeds
	SYMLITE_TEST_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(PYTHON) tests/fuzz/filter_seeds.py $<

$(BUILD)/fuzz_filter: $(call objects,$(call sources,tools/filter) tools/text.c tools/frames.c)
