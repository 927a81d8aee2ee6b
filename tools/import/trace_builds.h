/* The archive as imports and reports use it. */
#pragma once

#include "ingest/traces/builds.h"
#include "tools/builds/finder.h"

/* Answer an importer's questions through `finder`. */
struct trace_builds builds_of(struct finder *finder);

/* Their unwind(). */
bool unwind_sampled_stack(void *finder, const struct sampled_stack *stack, enum stack_end *ret,
                          struct error *error);

/* Their from_offset(). */
bool address_in_range(struct engine *engine, const struct build_key *key,
                      const struct mapped_range *range, uint64_t offset, bool *ret_known,
                      uint64_t *ret, struct error *error);

/* Give a trace database symlite's functions, over the finder's builds. Close it first. */
bool attach_builds(sqlite3 *db, struct finder *finder, struct error *error);
