$(BUILD)/tests/test_map_allocation: $(call objects,$(call sources,tools/live))
