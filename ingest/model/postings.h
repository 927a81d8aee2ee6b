/* Gathering what the posting blocks list, while the other blocks are written. */
#pragma once

#include "ingest/model/numbering.h"
#include "schema/blocks/posting_block.h"

/* Words from posting_pair(). All three functions fail only when memory runs out. */
typedef VEC(uint64_t) posting_pairs;

/* Append the functions and files of the stretches that make one code block. */
bool postings_of_code(const struct model *model, const struct stretch *stretches, size_t count,
                      uint32_t block, posting_pairs *ret);

/* Append the name keys of one function block. */
bool postings_of_names(const struct function *functions, size_t count, uint32_t block,
                       posting_pairs *ret);

/* Move all lists into the first, sorted and without repeats. */
bool postings_merge(posting_pairs *lists, size_t count);
