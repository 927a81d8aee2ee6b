/* Gathering what the posting blocks list, while the other blocks are written. */
#pragma once

#include "ingest/encode/contents.h"
#include "ingest/encode/cuts.h"
#include "schema/blocks/posting_block.h"

/* Words from posting_pair(). All of these fail only when memory runs out. */
typedef VEC(uint64_t) posting_pairs;

enum { POSTINGS_RECENT = 2048 };

/* The functions and files of one code block. Set the first three and zero the rest. */
struct code_postings {
    const struct layer_contents *contents;
    uint32_t block;
    posting_pairs *pairs;
    bool failed;
    uint64_t recent[POSTINGS_RECENT];
    /* The stack of the row before. */
    uint32_t depth, sites[INLINE_MAX_DEPTH];
    const struct function *functions[INLINE_MAX_DEPTH];
};

void postings_start_stretch(struct code_postings *postings, uint32_t function);
void postings_add_row(struct code_postings *postings, const uint32_t *sites, uint32_t depth);

/* Append the name keys of one function block. */
bool postings_of_names(const struct function *functions, size_t count, uint32_t block,
                       posting_pairs *ret);

/* Move all lists into the first, sorted and without repeats. */
bool postings_merge(posting_pairs *lists, size_t count);

/* Cut the merged pairs into blocks, at the keys of `base` if that is not NULL. */
bool postings_cut(const posting_pairs *pairs, const struct directory *base, cut_list *ret);
