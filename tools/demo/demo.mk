# make demo: a SQL profile of symlite itself.

.PHONY: demo
demo: all $(BUILD)/demo/symlite-sampled
	@tools/demo/run $(BUILD) $(BUILD)/demo

test-python: $(BUILD)/demo/symlite-sampled

$(BUILD)/demo/symlite-sampled: $(call objects,tools/demo/sampler.c) $(CLI_OBJECTS) $(INGEST_OBJECTS) \
		$(QUERY_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -Wl,--build-id $^ $(JSON_LIB) $(INGEST_LIBS) -lsqlite3 $(QUERY_LIBS) -o $@
