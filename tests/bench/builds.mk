# make bench-builds, the part of `make bench` with joins over many large builds, and with builds that
# follow one another. BUILDS_FLAGS=--help lists the options.

.PHONY: bench-builds

bench-builds: all $(BUILD)/bench/warm_gsym
	@PYTHONPATH=tests $(PYTHON) -m bench.builds --build $(BUILD) $(REPEATS_FLAG) $(BUILDS_FLAGS)
