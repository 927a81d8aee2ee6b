/* A pprof file, taken apart. protobuf-c decodes one top-level field at a time, so that a file that
 * ends early gives its whole fields, and so that the samples are never all in memory. */
#pragma once

#include <pprof.pb-c.h>

#include "ingest/traces/kernel.h"
#include "schema/base/arena.h"
#include "schema/base/error.h"
#include "schema/base/vec.h"

enum { PPROF_MAX_MEASURES = 256 };

struct pprof_measure {
    uint64_t name_text, unit_text;
};

/* These three begin with their id, and are sorted by it. */
struct pprof_mapping {
    uint64_t id, start, end, offset, path_text, build_id_text;
    bool is_main;

    /* For the importer. */
    uint32_t module;
    bool is_kernel;
    struct kernel_place place;
    struct kernel_anchor anchor;
};

struct pprof_location {
    uint64_t id, mapping, address;
    size_t first_frame, frame_count;
    size_t first_stored, stored_count; /* for the importer */
};

struct pprof_function {
    uint64_t id, name_text;
};

struct pprof_file {
    struct bytes whole_fields;
    bool is_cut;
    uint64_t default_measure_text;
    uint64_t last_text; /* the highest that is used */
    VEC(struct pprof_measure) measures;
    VEC(struct pprof_mapping) mappings;
    VEC(struct pprof_location) locations;
    VEC(struct pprof_function) functions;
    VEC(uint64_t) frames; /* function ids, innermost first */
    VEC(const char *) texts;
    struct arena arena;
};

/* Whether a pprof file could begin so. The format has no magic number. */
bool pprof_file_detect(struct bytes head);

/* Read all but the samples. `bytes` must outlast *ret, which is zeroed before the call and cleared
 * after it even if it fails. `is_cut` says that the bytes are known to end early. */
bool pprof_file_parse(struct bytes bytes, bool is_cut, struct pprof_file *ret, struct error *error);
void pprof_file_clear(struct pprof_file *file);

/* NULL if it was cut off. */
const char *pprof_file_text(const struct pprof_file *file, uint64_t index);

/* The next sample from a reader over whole_fields, or NULL at the end. The caller frees it with
 * pprof__sample__free_unpacked(). It has a value for each measure. */
bool pprof_file_next_sample(const struct pprof_file *file, struct reader *reader,
                            Pprof__Sample **ret, struct error *error);
