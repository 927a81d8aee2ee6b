/* Where a build's segments and sections lie. An unknown build has none. */
#pragma once

#include "schema/base/build_id.h"
#include "schema/blocks/directory.h"

struct engine;

/* Append the load segments. If only the debug file is stored, their addresses hold but
 * *ret_true_offsets is false. */
bool query_segments(struct engine *engine, const struct build_id *id, segment_list *ret,
                    bool *ret_true_offsets, struct error *error);

typedef void layout_visitor(void *context, struct segment_table layout);

/* Visit each layout whose file offsets can be trusted. */
bool query_layouts(struct engine *engine, const struct build_id *id, layout_visitor *visitor,
                   void *context, struct error *error);

/* Fill in the section that has the name of `section`. */
bool query_section(struct engine *engine, const struct build_id *id, struct section *section,
                   bool *ret_found, struct error *error);

/* What the segments and sections say about one address. */
struct surroundings {
    bool has_segments;
    uint64_t lowest_address; /* of any segment */
    bool runs_unmoved;       /* the address is loaded, and the build may run at its ELF addresses */
    bool ends_section;
};

bool query_surroundings(struct engine *engine, const struct build_key *key, uint64_t address,
                        struct surroundings *ret, struct error *error);
