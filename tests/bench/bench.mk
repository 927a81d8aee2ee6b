# make bench and make test-distribution. BENCH_FLAGS=--help lists the options of either; with
# BENCH_FLAGS, only the first part of `make bench` runs. PASSES=N sets the rounds of each race.

REPEATS_FLAG = $(if $(PASSES),--repeats $(PASSES))
BENCH_PARTS := bench-peers bench-builds bench-fleet bench-export bench-stacks bench-traces bench-compat bench-filter

.PHONY: bench bench-peers bench-deps test-distribution

bench-deps: | $(AFTER_DEPS)
	@tests/install-packages tests/bench/packages.txt >&2

$(BUILD)/bench/warm_symlite: $(call objects,tests/bench/warm_symlite.c tests/bench/constants.c)
	@mkdir -p $(@D)
	$(LINK) $^ -lsqlite3 -o $@

$(BUILD)/bench/warm_gsym: tests/bench/warm_gsym.cc | bench-deps
	@mkdir -p $(@D)
	$(CXX) -O2 $$(llvm-config-22 --cxxflags) $< $$(llvm-config-22 --ldflags --libs) -o $@

bench-peers: all $(BUILD)/bench/warm_symlite $(BUILD)/bench/warm_gsym
	@PYTHONPATH=tests $(PYTHON) -m bench --build $(BUILD) $(REPEATS_FLAG) \
		$(or $(BENCH_FLAGS),--json $(BUILD)/bench/peers.json)

# One part at a time, and a part that fails does not keep the others from showing their figures.
bench: all bench-deps
	@status=0; for part in $(if $(BENCH_FLAGS),bench-peers,$(BENCH_PARTS)); do \
		$(MAKE) -s $$part || status=1; echo; \
	done; exit $$status

test-distribution: all
	@PYTHONPATH=tests $(PYTHON) -m bench.distribution --build $(BUILD) $(BENCH_FLAGS)
