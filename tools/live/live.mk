# libsymlite-live: backtraces of processes and core dumps. It uses libsymlite through its public
# headers, and has the ingester inside.

LIVE_SONAME := libsymlite-live.so.1

all: $(BUILD)/lib/libsymlite-live.so $(BUILD)/include/symlite_live.h

# It may have installed a signal handler, so it is never unloaded, and binds nothing lazily.
$(BUILD)/lib/libsymlite-live.so.$(VERSION): $(call objects,$(call sources,tools/live schema)) \
		$(DEMANGLER_OBJECTS) $(INGEST_OBJECTS) $(BUILD)/lib/libsymlite.so tools/live/symlite_live.map
	$(LINK) -shared -Wl,-soname,$(LIVE_SONAME),--version-script,tools/live/symlite_live.map,-z,nodelete,-z,now \
		-Wl,-rpath,'$$ORIGIN' $(filter %.o,$^) -L$(@D) -lsymlite $(INGEST_LIBS) -lsqlite3 $(QUERY_LIBS) -o $@

$(BUILD)/lib/libsymlite-live.so: $(BUILD)/lib/libsymlite-live.so.$(VERSION)
	ln -sf $(<F) $(@D)/$(LIVE_SONAME)
	ln -sf $(LIVE_SONAME) $@

$(BUILD)/include/symlite_live.h: tools/live/symlite_live.h
	install -D -m 644 $< $@
