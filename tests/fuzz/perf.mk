# The target for perf.data.

.PHONY: perf-seeds
fuzzers: perf-seeds
perf-seeds: $(FUZZ_BUILD)/seeds
	PYTHONPATH=tests $(PYTHON) tests/fuzz/perf_seeds.py $<

$(BUILD)/fuzz_perf: $(call objects,tests/fuzz/recording.c) $(INGEST_OBJECTS)
$(BUILD)/fuzz_perf: FUZZ_LINK = $(INGEST_LIBS)
