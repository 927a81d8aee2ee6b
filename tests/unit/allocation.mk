# This test loads the extension.
$(BUILD)/tests/test_allocation: | $(BUILD)/lib/symlite.so
