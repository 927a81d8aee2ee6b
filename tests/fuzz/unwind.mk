# The target for unwind rules.

$(BUILD)/fuzz_unwind: $(INGEST_OBJECTS)
$(BUILD)/fuzz_unwind: FUZZ_LINK = $(INGEST_LIBS)
