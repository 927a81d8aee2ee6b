# The drop-ins for llvm-symbolizer, llvm-addr2line and addr2line.

DROP_INS := $(BUILD)/compat/llvm-symbolizer $(BUILD)/compat/addr2line

all: $(DROP_INS) $(BUILD)/compat/llvm-addr2line

$(BUILD)/compat/llvm-addr2line: | $(BUILD)/compat/llvm-symbolizer
	ln -sf llvm-symbolizer $@

$(BUILD)/compat/llvm-symbolizer: $(call objects,$(wildcard tools/dropins/llvm_*.c))
$(BUILD)/compat/addr2line: $(call objects,tools/dropins/addr2line.c)

$(DROP_INS): $(call objects,tools/dropins/session.c tools/dropins/details.c tools/dropins/resolver.c \
		tools/output/text.c tools/output/json.c) $(USER_CACHE_OBJECTS) $(INGEST_OBJECTS) $(QUERY_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) $^ $(JSON_LIB) $(INGEST_LIBS) -lsqlite3 $(QUERY_LIBS) -o $@
