# make bench-stacks, the part of `make bench` with stacks of run-time addresses.
# STACKS_FLAGS=--help lists the options.

.PHONY: bench-stacks

bench-stacks: all
	@PYTHONPATH=tests $(PYTHON) -m bench.stacks --build $(BUILD) $(REPEATS_FLAG) $(STACKS_FLAGS)
