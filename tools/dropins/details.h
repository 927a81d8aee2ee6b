/* What the protocols tell beyond frames. What cannot be read is unknown. */
#pragma once

#include "tools/dropins/session.h"

/* What is unknown is NULL or 0. The caller frees the strings. */
struct variable {
    char *name, *file;
    uint64_t address, size;
    uint32_t line;
};

/* The symbol that covers a request's address. */
struct variable find_variable(struct session *session, const struct request *request);

/* Append, for each of a request's frames, the file that declares its function, or "". */
void find_declaring_files(struct session *session, const struct request *request, strings *ret);

/* Set the request's address from "name" or "name+offset", if that means just one. */
void find_symbol(struct session *session, const char *text, struct request *request);

bool find_section(struct session *session, struct module *module, const char *name,
                  uint64_t *ret_address, uint64_t *ret_size);

bool has_32_bit_addresses(const struct session *session, const struct module *module);
