# The drop-ins for llvm-symbolizer and addr2line.

DROP_INS := $(BUILD)/compat/llvm-symbolizer $(BUILD)/compat/addr2line

all: $(DROP_INS)

$(BUILD)/compat/llvm-symbolizer: $(call objects,$(wildcard tools/compat/llvm_*.c))
$(BUILD)/compat/addr2line: $(call objects,tools/compat/addr2line.c)

$(DROP_INS): $(call objects,tools/compat/session.c tools/compat/details.c tools/resolver.c \
		tools/text.c) $(USER_CACHE_OBJECTS) $(INGEST_OBJECTS) $(QUERY_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) $^ $(INGEST_LIBS) -lsqlite3 $(QUERY_LIBS) -o $@
