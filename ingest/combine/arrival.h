/* A layer on its way into an archive that may have its build already. */
#pragma once

#include "ingest/binary.h"
#include "schema/archive/layer_reader.h"

struct arrival {
    const struct build_record *identity; /* its id, architecture and time */
    const struct layer_record *layer;
    const struct directory *outline; /* its segments, sections and fingerprint */
    const struct buffer *blocks;     /* NULL if the binary has not been read */
    const struct binary *binary;     /* NULL if it comes from another archive */
    int64_t
        base; /* the first block of the layer of this archive that it was encoded against, or 0 */
};

/* Whether a layer was made from an ELF file, and so takes part in comparisons. */
static inline bool layer_is_of_a_file(const struct layer_record *layer)
{
    return !(layer->contents & (CONTENTS_KALLSYMS | CONTENTS_LAYOUTS));
}

/* Whether it came into its own archive before the stored build came into this one. A file at hand
 * is always later, whatever the clocks say. */
static inline bool arrival_is_earlier(const struct arrival *arrival,
                                      const struct build_record *stored)
{
    return !arrival->binary && arrival->identity->added < stored->added;
}

/* The arrival must have its blocks. */
static inline bool arrival_open(struct archive *archive, const struct arrival *arrival,
                                struct layer_reader *ret, struct error *error)
{
    return layer_reader_open(archive, &arrival->identity->id, arrival->layer, arrival->blocks, ret,
                             error);
}
