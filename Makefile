# The product. The test, lint and benchmark targets are in tests/*.mk.

BUILD ?= build
CFLAGS ?= -O2 -g
VERSION := $(shell sed -n 's/^\#define SYMLITE_VERSION "\(.*\)"/\1/p' ext/include/symlite.h)
SONAME := libsymlite.so.1
MAKEFLAGS += $(if $(filter 0,$(MAKELEVEL)),-j$(shell nproc))

# EXTRA_FLAGS goes to both the compiler and the linker: a sanitizer, or -Werror.
WARNINGS := -Wall -Wextra -Wconversion
GENERATED := $(BUILD)/generated
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -I. -iquote ext/include -isystem $(GENERATED)
COMPILE = $(CC) $(LANGUAGE) $(CPPFLAGS) $(WARNINGS) -fPIC -fvisibility=hidden -ffunction-sections \
	-fdata-sections -ftree-vectorize -ffile-prefix-map=$(CURDIR)=. -MMD -MP $(CFLAGS) $(EXTRA_FLAGS)
LINK = $(CC) $(CFLAGS) $(EXTRA_FLAGS) $(LDFLAGS) -pthread -Wl,--gc-sections,--as-needed,--exclude-libs,ALL

# Static where there is such a file, so that each start has one library less to load.
static_or = $(if $(filter /%,$(shell $(CC) -print-file-name=$(1))),-l:$(1),$(2))

# What queries need, what reading binaries needs besides, and what the commands print JSON with.
QUERY_LIBS = -liberty -lzstd $(call static_or,libunistring.a,-lunistring)
INGEST_LIBS = -lelf -lisal -llzma -lz $(call static_or,libprotobuf-c.a,-lprotobuf-c)
JSON_LIB = $(call static_or,libyajl_s.a,-lyajl)

sources = $(sort $(shell find $(1) -name '*.c'))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

DEMANGLER_OBJECTS := $(addprefix $(BUILD)/obj/confined/,cxa_demangle.cpp.o d-demangle.o)
EXTENSION_SOURCES := $(filter-out ext/api/%,$(call sources,schema ext))
QUERY_OBJECTS := $(call objects,$(filter-out ext/sql/extension.c,$(call sources,schema ext))) $(DEMANGLER_OBJECTS)
INGEST_OBJECTS := $(call objects,$(call sources,ingest)) $(BUILD)/obj/pprof.pb-c.o
USER_CACHE_OBJECTS := $(call objects,$(call sources,tools/cache))
FINDER_OBJECTS := $(call objects,$(call sources,tools/builds tools/live tools/output)) $(USER_CACHE_OBJECTS)
CLI_OBJECTS := $(call objects,$(call sources,tools/cli tools/export tools/filter tools/import tools/report tools/serve)) $(FINDER_OBJECTS)
PERFETTO_OBJECTS := $(call objects,tools/dropins/perfetto.c tools/dropins/resolver.c) $(USER_CACHE_OBJECTS)

.PHONY: all deps clean
all: $(BUILD)/bin/symlite $(BUILD)/lib/symlite.so $(BUILD)/lib/libsymlite.so \
	$(BUILD)/lib/libllvm_symbolizer_wrapper.so $(BUILD)/include/symlite.h \
	$(BUILD)/include/symlite_unwind.h

# In `make deps test`, nothing may be compiled before the packages are there.
AFTER_DEPS := $(filter deps,$(MAKECMDGOALS))

# The tests' packages are many and large, so they come only when another goal needs them.
TEST_GOALS := $(filter-out test-debian,$(filter test% bench% fuzz% refresh-%,$(MAKECMDGOALS)))

deps:
	tests/install-packages packages.txt $(if $(TEST_GOALS),tests/packages.txt)

$(BUILD)/obj/%.o: %.c | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(COMPILE) -DSQLITE_CORE -c $< -o $@

$(GENERATED)/%.pb-c.c $(GENERATED)/%.pb-c.h: ingest/traces/pprof/%.proto | $(AFTER_DEPS)
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(BUILD)/obj/pprof.pb-c.o: $(GENERATED)/pprof.pb-c.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(call objects,$(call sources,ingest/traces/pprof) tools/report/formats/pprof.c) lint-tidy: $(GENERATED)/pprof.pb-c.h

# The extension calls SQLite only through its host, so it has objects of its own.
$(BUILD)/obj/loadable/%.o: %.c | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(BUILD)/bin/symlite: $(CLI_OBJECTS) $(INGEST_OBJECTS) $(QUERY_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) $^ $(JSON_LIB) $(INGEST_LIBS) -lsqlite3 $(QUERY_LIBS) -o $@

$(BUILD)/lib/symlite.so: $(call objects,$(addprefix loadable/,$(EXTENSION_SOURCES))) $(DEMANGLER_OBJECTS) \
		ext/sql/extension.map
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,--version-script,ext/sql/extension.map $(filter %.o,$^) $(QUERY_LIBS) -o $@

$(BUILD)/lib/libsymlite.so.$(VERSION): $(QUERY_OBJECTS) ext/api/symlite.map
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(SONAME),--version-script,ext/api/symlite.map $(filter %.o,$^) \
		-lsqlite3 $(QUERY_LIBS) -o $@

$(BUILD)/lib/libsymlite.so: $(BUILD)/lib/libsymlite.so.$(VERSION)
	ln -sf $(<F) $(@D)/$(SONAME)
	ln -sf $(SONAME) $@

# One file with all that it needs of symlite, so that it can be copied to where Perfetto looks.
$(BUILD)/lib/libllvm_symbolizer_wrapper.so: $(PERFETTO_OBJECTS) $(INGEST_OBJECTS) $(QUERY_OBJECTS) \
		tools/dropins/perfetto.map
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(@F),--version-script,tools/dropins/perfetto.map $(filter %.o,$^) \
		$(INGEST_LIBS) -lsqlite3 $(QUERY_LIBS) -o $@

$(BUILD)/include/%.h: ext/include/%.h
	install -D -m 644 $< $@

clean:
	rm -rf $(BUILD)

include $(sort $(wildcard schema/*/*.mk tests/*.mk tests/*/*.mk tools/*/*.mk))
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
