# make bench-filter, the part of `make bench` that passes log text through symlite filter.
# FILTER_FLAGS=--help lists the options.

.PHONY: bench-filter

bench-filter: all
	@PYTHONPATH=tests $(PYTHON) -m bench.filter --build $(BUILD) $(REPEATS_FLAG) $(FILTER_FLAGS)
