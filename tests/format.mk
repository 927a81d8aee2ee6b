# Rewrite tests/fixtures/trace-format-2 and tests/fixtures/format-2. Never after that format is released.
.PHONY: refresh-format-fixture refresh-archive-fixture
refresh-format-fixture: all
	SYMLITE_TEST_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(PYTHON) -m support.stored_trace

refresh-archive-fixture: all
	SYMLITE_TEST_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(PYTHON) -m support.stored_archive
