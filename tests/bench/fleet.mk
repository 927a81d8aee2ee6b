# make bench-fleet, the part of `make bench` with thousands of builds. FLEET_FLAGS=--help lists the
# options.

.PHONY: bench-fleet

bench-fleet: all
	@PYTHONPATH=tests $(PYTHON) -m bench.fleet --build $(BUILD) $(FLEET_FLAGS)
