# make test-toolchains: the language, linker and stack tests with conda-forge's newest compilers and mold.
# To move on to newer ones, delete the environment.

TOOLCHAINS_ENV = $(CONDA_ENVS)/toolchains
# The environment also has a Python, binutils and more. These links pick the compilers out of it.
TOOLCHAINS_BIN = $(abspath $(BUILD))/toolchains
TOOLCHAINS_PYTEST = PATH='$(TOOLCHAINS_BIN)':"$$PATH" SYMLITE_TEST_BUILD=$(abspath $(BUILD)) \
	SYMLITE_TEST_RUSTC='$(TOOLCHAINS_ENV)/bin/rustc' SYMLITE_TEST_LINKERS=mold $(PYTHON) -m pytest -q

.PHONY: test-toolchains

# conda-forge has no Ada compiler.
test-toolchains: all
	tools/packaging/conda-env '$(TOOLCHAINS_ENV)' gcc_impl_linux-64 gxx_impl_linux-64 gfortran_impl_linux-64 \
		go-nocgo rust mold
	mkdir -p '$(TOOLCHAINS_BIN)'
	for name in gcc g++ gfortran; do \
		ln -sf '$(TOOLCHAINS_ENV)'/bin/x86_64-conda-linux-gnu-$$name '$(TOOLCHAINS_BIN)'/$$name; \
	done
	ln -sf $(foreach name,go mold ld.mold,'$(TOOLCHAINS_ENV)/bin/$(name)') '$(TOOLCHAINS_BIN)'
	cd '$(TOOLCHAINS_BIN)' && ./gcc --version | head -1 && ./go version && ./mold --version
	'$(TOOLCHAINS_ENV)/bin/rustc' --version
	$(TOOLCHAINS_PYTEST) $(PYTEST_FLAGS) -k 'not test_ada and not stay_mangled' tests/frames tests/unwinding/test_stack*.py
	$(TOOLCHAINS_PYTEST) -s -k stay_mangled tests/frames/test_names.py
