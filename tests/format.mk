# Rewrite tests/fixtures/trace-format-2. Never after that format is released.
.PHONY: refresh-format-fixture
refresh-format-fixture: all
	SYMLITE_TEST_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(PYTHON) -m support.stored_trace
