/* From a kallsyms list to builds in an archive. */
#pragma once

#include "ingest/ingest.h"
#include "ingest/kernel/kallsyms.h"

/* The id under which a module is stored when its own is not known. */
void kernel_part_id(const struct kernel_part *module, const struct build_id *kernel,
                    struct build_id *ret);

/* Whether an id may be one of those. */
bool is_kernel_part_id(const struct build_id *id);

/* Store one part under `id`, in one transaction, unless that build has symbols already. */
bool ingest_kernel_part(struct ingest_target *target, const struct kallsyms *list,
                        const struct kernel_part *part, const struct build_id *id,
                        const strings *paths, const struct ingest_options *options,
                        struct ingest_result *ret, struct error *error);
