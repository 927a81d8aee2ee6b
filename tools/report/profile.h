/* The samples and executed ranges of a trace database, symbolized and added up: what the reports
 * are written from. An executed range becomes one-location stacks, as in the view range_parts.
 *
 * Everything is an index into one of the profile's vectors. Strings last as long as the profile,
 * and equal ones are the same pointer. */
#pragma once

#include "schema/base/error.h"
#include "schema/base/sqlite.h"
#include "schema/base/vec.h"
#include "tools/report/slicing.h"
#include "tools/report/text_pool.h"

/* Modules of one build are one, whatever their recordings and paths. Module 0 is no module. */
struct profile_module {
    const char *path;      /* "" in module 0 */
    const char *name;      /* the path's last component */
    const char *build_id;  /* lowercase hex, or NULL */
    bool is_missing;       /* it is a file, and the archive has no build for it */
    bool lacks_offsets;    /* the archive has only its debug file, and the recording file offsets */
    bool has_unknown_code; /* in any stack */
    int64_t unknown_hits;  /* of samples that ended in unknown code here */
};

/* The unknown code of a module is one function, or in a readable profile one for each that the
 * unwind rules bound. */
struct profile_function {
    const char *name; /* demangled; "[unknown]" or "[unknown] (MODULE)" if it is not known */
    const char *linkage_name; /* NULL if the archive does not know it */
    const char *file;         /* that of the frame nearest to its declaration, or NULL */
    const char *decl_file;    /* as a key: absolute and without "..", or NULL */
    uint32_t decl_line;
    uint32_t module;
    bool is_unknown;
    bool has_bounds; /* it is unknown but has a name of its own, and is a part of: */
    uint32_t whole;
    enum slice_kind slice; /* if it is no code, but the root of some samples' stacks */
    uint32_t order;        /* of a slice of time, from 1 */
};

#define NO_FRAME UINT32_MAX

/* Locations may share their outer frames. */
struct profile_frame {
    uint32_t function;
    uint32_t line, column; /* 0 if unknown */
    uint32_t outer;        /* the frame that it is inlined into, or NO_FRAME */
    const char *file;      /* NULL if unknown */
};

static inline bool frame_is_inlined(const struct profile_frame *frame)
{
    return frame->outer != NO_FRAME;
}

struct profile_location {
    uint32_t module;
    uint32_t frame;   /* the innermost */
    uint64_t address; /* ELF's if it is known, else as recorded, else 0 */
    bool is_elf_address;
};

#define NO_CALLER UINT32_MAX

/* A caller comes before its callees. */
struct profile_stack {
    uint32_t caller, location;
    int64_t hits, weight; /* of the samples that ended here; never negative */
    uint32_t labels;      /* the number of its set, from 1; or 0 */
    bool is_base;         /* it is of the profile that this is compared with */
};

/* The value is `text`, or if that is NULL the number. */
struct profile_label {
    const char *key, *text, *unit;
    int64_t number;
};

struct profile {
    VEC(struct profile_module) modules;
    VEC(struct profile_function) functions;
    VEC(struct profile_frame) frames;
    VEC(struct profile_location) locations;
    VEC(struct profile_stack) stacks; /* only those with a cost, and their callers */
    int64_t hits, weight;             /* of all stacks; no sum of them overflows */
    VEC(struct profile_label) labels;
    VEC(size_t) label_ends;         /* of each set */
    int64_t user_hits, broken_hits; /* in user space, and those whose stacks break off there */
    bool has_ranges;

    /* After profile_compare(). */
    bool has_base, compares_weights;
    int64_t base_cost; /* of all its stacks, in weight or else in hits */

    struct text_pool texts;
};

/* What to load, and in what form. */
struct profile_filter {
    const char *event;  /* by name; NULL for all */
    int64_t recording;  /* 0 for all */
    bool hits_only;     /* take every weight as 0, which is faster for ranges */
    bool for_summary;   /* the same, and their functions need not be demangled */
    bool checks_stacks; /* count those that break off */
    bool keeps_labels;  /* and threads, as labels */
    bool no_inline;     /* a location's one frame is its symbol */
    bool is_readable; /* functions go by their public names, and unnamed ones by their addresses */
    bool by_module;   /* a module is one function */
    struct slicing slicing;
};

struct engine;

/* A connection that has the trace tables and symlite's functions, and the engine behind those. */
struct trace_source {
    sqlite3 *db;
    struct engine *engine;
};

static inline const struct profile_function *function_of_frame(const struct profile *profile,
                                                               uint32_t frame)
{
    return &profile->functions.items[profile->frames.items[frame].function];
}

/* That of the function whose code it is. */
static inline uint32_t outermost_frame(const struct profile *profile, uint32_t frame)
{
    while (frame_is_inlined(&profile->frames.items[frame]))
        frame = profile->frames.items[frame].outer;
    return frame;
}

/* Drop the stacks in and below which nothing costs. False when memory runs out. */
bool profile_drop_idle_stacks(struct profile *profile);

void profile_clear(struct profile *profile);
