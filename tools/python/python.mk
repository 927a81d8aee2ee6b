# make wheel. docs/python.md says how to use it.

WHEEL_DIR ?= $(BUILD)
WHEEL_PYTHON ?= python3

.PHONY: wheel wheel-libraries test-node
wheel: export WHEEL_DIR := $(WHEEL_DIR)
wheel: export WHEEL_PYTHON := $(WHEEL_PYTHON)
wheel-libraries: $(BUILD)/lib/symlite.so $(BUILD)/lib/libsymlite.so
wheel: wheel-libraries
	@"$$WHEEL_PYTHON" tools/python/wheel_backend.py $(BUILD) $(VERSION) "$$WHEEL_DIR"

# Debian 12's Node has no SQLite of its own.
NODE_ENV_DIR ?= $(CONDA_ENVS)/node
test-node: all
	tools/packaging/conda-env '$(NODE_ENV_DIR)' 'nodejs>=24'
	PYTHONPATH=tests SYMLITE_TEST_BUILD=$(abspath $(BUILD)) SYMLITE_TEST_NODE='$(NODE_ENV_DIR)/bin/node' \
		$(PYTHON) -m pytest -q tests/node
