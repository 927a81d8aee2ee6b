/* perf-PID.map, in which a JIT names its code: a line "START SIZE NAME" for each function, the
 * numbers in hex. Where lines overlap, the later one holds. */
#pragma once

#include "ingest/spans.h"
#include "ingest/traces/perf/word_map.h"
#include "ingest/traces/trace.h"
#include "schema/base/arena.h"

struct jit_map {
    spans map; /* owners are indexes of names */
    VEC(const char *) names;
};

/* A zeroed one has none. */
struct jit_maps {
    VEC(struct jit_map) list;
    word_map by_process;
    struct arena names;
};

/* The function at an address, or NULL. A process's file is read when it is first needed. */
bool jit_name(struct jit_maps *maps, struct trace *trace, const struct jit_process *process,
              uint64_t address, const char **ret, struct error *error);

void jit_maps_clear(struct jit_maps *maps);
