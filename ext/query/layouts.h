/* The ways in which a build's file is laid out, and whether a mapping agrees with them. A build has
 * several if a tool such as patchelf has rewritten a copy. All of this is for a build_reader. */
#pragma once

#include "ext/engine/engine.h"
#include "schema/base/file_mapping.h"

/* The directory with the build's best segments, or NULL for an unknown build. */
const struct directory *build_layout(const struct build *build, bool *ret_true_offsets);

/* Each layout whose file offsets can be trusted, by number from 0. False after the last. */
bool build_layout_at(const struct build *build, size_t number, struct segment_table *ret);

enum load_kind {
    LOADED_ANYWHERE,       /* position-independent, or without segments */
    LOADED_AS_LINKED,      /* it runs at its ELF addresses */
    LOADED_MAYBE_AS_LINKED /* its type was not recorded, and its addresses do not start at 0 */
};

enum load_kind build_load_kind(const struct build *build);

/* Whether an ELF address lies in a segment. */
bool build_loads_address(const struct build *build, uint64_t address);

enum mapping_fit {
    FIT_NONE,
    FIT_TOO_LONG, /* it starts with the code or with the file, and ends where nothing does */
    FIT_GOOD,
};

/* Whether the mapping, going by its offset, can be one that starts in this segment of the layout.
 */
enum mapping_fit mapping_fit_by_offset(const struct file_mapping *mapping,
                                       struct segment_table layout, size_t segment);

/* Whether, going by its offset, it has only pages of this segment. */
bool mapping_is_within(const struct file_mapping *mapping, const struct segment *segment);

/* Whether it fits the build with a load bias of 0, whatever its offset. */
bool mapping_fits_unmoved(const struct file_mapping *mapping, const struct build *build);
