# make install, uninstall, deb and test-elfutils. docs/install.md says how to use them.

PREFIX ?= /usr/local
LDCONFIG ?= ldconfig
DEB_DIR ?= $(BUILD)
DEB_MAINTAINER ?= symlite

.PHONY: install uninstall deb test-elfutils

# Paths reach the scripts through the environment, so that they may hold spaces and quotes.
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export LDCONFIG := $(LDCONFIG)
deb: export DEB_DIR := $(DEB_DIR)
deb: export DEB_MAINTAINER := $(DEB_MAINTAINER)

install: all
uninstall install:
	@tools/packaging/files $@ $(BUILD) $(VERSION) $(SONAME)

deb: all
	@tools/packaging/make-deb $(BUILD) $(VERSION) $(SONAME)

CONDA_ENVS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/symlite
ELFUTILS_VERSION ?= 0.194
ELFUTILS_ENV = $(CONDA_ENVS)/elfutils-$(ELFUTILS_VERSION)
ELFUTILS_BUILD = $(BUILD)/elfutils-$(ELFUTILS_VERSION)
# The environment also has a SQLite, a zstd and more. These links pick elfutils out of it.
ELFUTILS_ONLY = $(abspath $(ELFUTILS_BUILD))/elfutils
ELFUTILS_FLAGS = BUILD=$(ELFUTILS_BUILD) CPPFLAGS='-isystem $(ELFUTILS_ONLY)/include' \
	LDFLAGS='-L$(ELFUTILS_ONLY)/lib -Wl,-rpath,$(ELFUTILS_ONLY)/lib'

# The .deb's tests are left out: a package can depend only on libraries that dpkg knows.
test-elfutils:
	tools/packaging/conda-env '$(ELFUTILS_ENV)' elfutils=$(ELFUTILS_VERSION)
	mkdir -p $(ELFUTILS_ONLY)/include $(ELFUTILS_ONLY)/lib
	ln -sf $(foreach name,dwarf.h gelf.h libelf.h,'$(ELFUTILS_ENV)/include/$(name)') \
		$(ELFUTILS_ONLY)/include
	ln -sf $(foreach name,libelf.so libelf.so.1,'$(ELFUTILS_ENV)/lib/$(name)') \
		$(ELFUTILS_ONLY)/lib
	$(MAKE) all $(ELFUTILS_FLAGS)
	@for file in bin/symlite lib/libllvm_symbolizer_wrapper.so lib/libsymlite-live.so; do \
		used=$$(ldd $(ELFUTILS_BUILD)/$$file | sed -n "s/.*libelf\.so\.1 => \(.*\) (.*/\1/p"); \
		echo "$$file uses $$(realpath "$$used")"; \
		[ "$$used" -ef '$(ELFUTILS_ENV)'/lib/libelf-$(ELFUTILS_VERSION).so ] || exit 1; \
	done
	PYTEST_ADDOPTS=--deselect=project/test_install.py::test_deb $(MAKE) test $(ELFUTILS_FLAGS)
