# make test, test-sanitized, test-debian and lint.

# Debian's own Python: it has the packages, and its sqlite3 module loads extensions.
PYTHON ?= /usr/bin/python3
# One more than the cores, since tests also wait.
PYTEST_FLAGS ?= -n $(shell expr $$(nproc) + 1)
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))

.PHONY: test test-python test-unit test-sanitized test-debian lint lint-format lint-tidy lint-scripts format

# Tests need not pass -Wconversion.
$(BUILD)/obj/tests/%.o: WARNINGS := -Wall -Wextra
.SECONDARY: $(UNIT_TESTS:$(BUILD)/tests/%=$(BUILD)/obj/tests/unit/%.o)

$(BUILD)/tests/%: $(BUILD)/obj/tests/unit/%.o $(INGEST_OBJECTS) $(QUERY_OBJECTS) \
		$(call objects,tools/output/text.c tools/output/json.c)
	@mkdir -p $(@D)
	$(LINK) $^ -lcmocka $(JSON_LIB) $(INGEST_LIBS) -lsqlite3 $(QUERY_LIBS) -o $@

# They run beside each other and beside pytest, so each one's output is shown only if it fails.
test-unit: $(UNIT_TESTS:$(BUILD)/tests/%=run-%)

run-%: $(BUILD)/tests/% all
	@$< >$<.log 2>&1 && sed -n 's/^\[  PASSED  \] \([0-9]*\).*/$*: \1 passed/p' $<.log || { cat $<.log; false; }

# Python is not built with the sanitizers, so it needs their runtime first, and leaks by design.
PRELOAD = $(if $(findstring =address,$(EXTRA_FLAGS)),ASAN_OPTIONS=detect_leaks=0:handle_sigill=1 \
	LD_PRELOAD=$(shell $(CC) -print-file-name=libasan.so))

test: test-python test-unit

test-python: all
	$(PRELOAD) SYMLITE_TEST_BUILD=$(abspath $(BUILD)) SYMLITE_TEST_FLAGS='$(filter -f%,$(EXTRA_FLAGS))' \
		$(PYTHON) -m pytest -q -m '$(TEST_CHOICE)' $(PYTEST_FLAGS) tests

# Undefined behaviour traps, and AddressSanitizer shows where: the tables and the library that would
# say what it was take almost half of each start of the command. Tests that make a build of their
# own would only repeat the plain run.
test-sanitized:
	$(MAKE) test BUILD=$(BUILD)/sanitized CFLAGS='-O1 -g' \
		EXTRA_FLAGS='$(SANITIZE) -fsanitize-undefined-trap-on-error' TEST_CHOICE='not own_build'

# The README's two commands in a new, minimal Debian 12. The script says what it needs.
DEBIAN_DIR ?= $(BUILD)/debian
test-debian: export DEBIAN_DIR := $(DEBIAN_DIR)
test-debian: export PYTEST_FLAGS := $(PYTEST_FLAGS)
test-debian:
	tests/minimal-debian

# The fixtures are inputs: their layout and their oddities are what is being tested.
tracked = $(filter-out tests/fixtures/%,$(shell git ls-files -co --exclude-standard $(1)))
PYTHON_SOURCE = $(filter-out tests/%,$(call tracked,'*.py')) $(call tracked,'tests/bench/*.py')

lint: lint-format lint-tidy lint-scripts

lint-format:
	clang-format --dry-run --Werror $(call tracked,'*.c' '*.h' '*.cc')

# The analyzer's steps per function are a third of its default, to keep .ci/run short.
ANALYZER_STEPS ?= 75000
lint-tidy:
	printf '%s\n' $(or $(strip $(FILES)),$(call tracked,'*.c')) | xargs -P $$(nproc) -I{} \
		clang-tidy --quiet {} -- $(LANGUAGE) -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_STEPS)

lint-scripts:
	$(PYTHON) -m flake8 $(call tracked,'*.py')
	$(if $(strip $(PYTHON_SOURCE)),$(PYTHON) -m mypy --strict $(PYTHON_SOURCE))
	shellcheck $$(grep -lE '^(#!.*sh$$|# shellcheck shell)' $(call tracked))

format:
	clang-format -i $(or $(strip $(FILES)),$(call tracked,'*.c' '*.h' '*.cc'))
