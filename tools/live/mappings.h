/* What a process has mapped. */
#pragma once

#include "ingest/inputs/maps.h"
#include "schema/base/bytes.h"
#include "schema/base/error.h"
#include "schema/base/vec.h"

/* Sorted by address. A core dump may leave the permissions "????". */
struct mapping_list {
    VEC(struct mapping) all;
    struct buffer text; /* holds the paths */
};

/* A running process's mappings, and a thread through which its memory can be read. */
bool mappings_read(pid_t pid, struct mapping_list *ret, pid_t *ret_tid, struct error *error);
void mappings_clear(struct mapping_list *list);

/* The one that holds an address, or NULL. */
const struct mapping *mapping_at(const struct mapping_list *list, uint64_t address);
