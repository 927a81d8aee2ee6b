# The target for the server's requests.

$(BUILD)/fuzz_request: $(call objects,$(addprefix tools/serve/,batch_request.c batch_reply.c routes.c) $(call sources,tools/output))
$(BUILD)/fuzz_request: FUZZ_LINK = $(JSON_LIB)
