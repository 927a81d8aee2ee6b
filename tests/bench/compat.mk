# make bench-compat, the part of `make bench` that runs perf with the drop-in for addr2line.
# COMPAT_FLAGS=--help lists the options.

.PHONY: bench-compat

bench-compat: all
	@PYTHONPATH=tests $(PYTHON) -m bench.compat --build $(BUILD) $(REPEATS_FLAG) $(COMPAT_FLAGS)
