# make bench-traces, the part of `make bench` that goes from a perf recording to folded stacks.
# TRACES_FLAGS=--help lists the options.

.PHONY: bench-traces

bench-traces: all
	@PYTHONPATH=tests $(PYTHON) -m bench.traces --build $(BUILD) $(REPEATS_FLAG) $(TRACES_FLAGS)
