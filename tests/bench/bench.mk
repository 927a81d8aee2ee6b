# make bench and make test-distribution. BENCH_FLAGS=--help lists the options of either.

.PHONY: bench bench-deps test-distribution

bench-deps: | $(AFTER_DEPS)
	@tests/install-packages tests/bench/packages.txt >&2

$(BUILD)/bench/warm_symlite: $(call objects,tests/bench/warm_symlite.c tests/bench/constants.c)
	@mkdir -p $(@D)
	$(LINK) $^ -lsqlite3 -o $@

$(BUILD)/bench/warm_gsym: tests/bench/warm_gsym.cc | bench-deps
	@mkdir -p $(@D)
	$(CXX) -O2 $$(llvm-config-22 --cxxflags) $< $$(llvm-config-22 --ldflags --libs) -o $@

bench: all $(BUILD)/bench/warm_symlite $(BUILD)/bench/warm_gsym
	@PYTHONPATH=tests $(PYTHON) -m bench --build $(BUILD) $(BENCH_FLAGS)
	@$(if $(BENCH_FLAGS),,echo && $(MAKE) -s bench-fleet)
	@$(if $(BENCH_FLAGS),,echo && $(MAKE) -s bench-traces)
	@$(if $(BENCH_FLAGS),,echo && $(MAKE) -s bench-compat)
	@$(if $(BENCH_FLAGS),,echo && $(MAKE) -s bench-filter)

test-distribution: all
	@PYTHONPATH=tests $(PYTHON) -m bench.distribution --build $(BUILD) $(BENCH_FLAGS)
