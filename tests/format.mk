# Rewrite the archive and the trace database in tests/fixtures/format-1. Never after that format is released.
.PHONY: refresh-format-fixture
refresh-format-fixture: all
	SYMLITE_TEST_BUILD=$(abspath $(BUILD)) $(PYTHON) tests/refresh_format_fixture.py
	SYMLITE_TEST_BUILD=$(abspath $(BUILD)) $(PYTHON) tests/stored_trace_support.py
