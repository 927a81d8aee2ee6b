/* One thread's part in encoding a layer: any block but the directory and the codebook. */
#pragma once

#include "ingest/encode/plan.h"
#include "ingest/encode/postings.h"
#include "schema/blocks/code_writer.h"
#include "schema/blocks/entry_writer.h"

/* What the threads share. */
struct block_source {
    struct layer_contents *contents;
    struct plan plan;
    posting_pairs *postings; /* one list for each thread, until they are merged into the first */
    cut_list posting_cuts;
};

/* Zero it, and set the first two and `packed.packing`. */
struct block_writer {
    const struct block_source *source;
    posting_pairs *postings; /* NULL while only symbols are counted */
    struct packed_writer packed;
    struct packer packer;
    struct code_writer code;
    struct name_writer names;
    VEC(struct site) sites;
    struct code_postings code_postings;
    symbol_counts counts;
};

/* Gives the block, and its key and mark. FAULT_INVALID means that it is too large. */
enum fault block_write(struct block_writer *writer, enum block_kind kind, uint32_t number,
                       struct block_entry *ret_entry, struct buffer *ret);
void block_writer_clear(struct block_writer *writer);
