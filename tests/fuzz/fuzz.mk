# make fuzz and make fuzz-briefly. docs/limits.md says how to use them.

FUZZ_TARGETS ?= unwind dwarf blocks elf packed archive text qemu etrace pprof perfetto perf core filter request
FUZZ_SECONDS ?= 600
FUZZ_BUILD := $(BUILD)/fuzz
FUZZ_OUTPUT ?= $(FUZZ_BUILD)/runs
# Leaks are still reported at the end; looking for them after each input is slow.
FUZZ_OPTIONS = -max_len=16384 -timeout=25 -rss_limit_mb=2048 -print_final_stats=1 -detect_leaks=0 \
	-artifact_prefix=$(FUZZ_OUTPUT)/$*-
FUZZ_LOG = >$(FUZZ_OUTPUT)/$*.log 2>&1 && sed -n 's/^Done/$*: done/p' $(FUZZ_OUTPUT)/$*.log || \
	{ tail -n 80 $(FUZZ_OUTPUT)/$*.log; false; }

.PHONY: fuzz fuzz-briefly fuzzers fuzz-programs

fuzz: $(FUZZ_TARGETS:%=fuzz-long-%)
fuzz-briefly: $(FUZZ_TARGETS:%=fuzz-brief-%)

# What a run finds is kept in its corpus, for the next run.
fuzz-long-%: fuzzers
	@mkdir -p $(FUZZ_OUTPUT)/$*
	$(FUZZ_BUILD)/fuzz_$* $(FUZZ_OPTIONS) -max_total_time=$(FUZZ_SECONDS) -print_coverage=1 \
		$(FUZZ_OUTPUT)/$* $(FUZZ_BUILD)/seeds/$* $(FUZZ_LOG)

# A count of runs, and no hints from compared values, which include addresses.
fuzz-brief-%: fuzzers
	@rm -rf $(FUZZ_OUTPUT)/$*-brief && mkdir -p $(FUZZ_OUTPUT)/$*-brief
	$(FUZZ_BUILD)/fuzz_$* $(FUZZ_OPTIONS) -seed=1 -runs=2000 -use_cmp=0 -reload=0 \
		$(FUZZ_OUTPUT)/$*-brief $(FUZZ_BUILD)/seeds/$* $(FUZZ_LOG)

fuzzers: $(FUZZ_BUILD)/seeds
	$(MAKE) fuzz-programs BUILD=$(FUZZ_BUILD) CC=clang-22 CFLAGS='-O1 -g' \
		EXTRA_FLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link'

$(FUZZ_BUILD)/seeds: $(BUILD)/bin/symlite $(wildcard tests/fuzz/*.py tests/fixtures/damage/*)
	rm -rf $@ $@.new
	SYMLITE_TEST_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(PYTHON) tests/fuzz/seeds.py $@.new
	mv $@.new $@

# The rest is for the inner make, whose objects are all instrumented.
fuzz-programs: $(FUZZ_TARGETS:%=$(BUILD)/fuzz_%)

.PRECIOUS: $(BUILD)/obj/%.o
# Not $(LINK): that hides the symbols of static libraries, and so the malloc of the sanitizer.
$(BUILD)/fuzz_%: $(call objects,tests/fuzz/%.c tests/fuzz/harness.c) $(QUERY_OBJECTS)
	$(CC) $(EXTRA_FLAGS) -fsanitize=fuzzer $^ $(FUZZ_LINK) -lsqlite3 $(QUERY_LIBS) -o $@

$(BUILD)/fuzz_elf $(BUILD)/fuzz_dwarf: $(call objects,tests/fuzz/ingestion.c) $(INGEST_OBJECTS)
$(BUILD)/fuzz_elf $(BUILD)/fuzz_dwarf: FUZZ_LINK = $(INGEST_LIBS) \
	-Wl,--wrap=debug_paths_list,--wrap=elf_file_open,--wrap=elf_file_close
$(BUILD)/fuzz_blocks: $(INGEST_OBJECTS) $(call objects,$(call sources,tools/export) tools/output/text.c)
$(BUILD)/fuzz_blocks: FUZZ_LINK = $(INGEST_LIBS)
$(BUILD)/fuzz_text: $(call objects,tools/output/text.c tools/output/json.c \
	tools/cli/address_list.c ingest/inputs/text_decoder.c)
$(BUILD)/fuzz_text: FUZZ_LINK = $(JSON_LIB)
$(BUILD)/fuzz_pprof $(BUILD)/fuzz_perfetto: $(call objects,tests/fuzz/recording.c) $(INGEST_OBJECTS)
$(BUILD)/fuzz_pprof $(BUILD)/fuzz_perfetto: FUZZ_LINK = $(INGEST_LIBS)
