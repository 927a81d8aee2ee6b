/* Code blocks map addresses to call stacks. This is their decoded form, in any format.
 *
 * A block is a run of rows that covers addresses without holes. A row names no file or line. It has
 * a function and a stack of site numbers, outermost first: each is an index into the sites of the
 * function at that level (function_block.h), and each but the last is an inlined call, whose callee
 * is the next level. A row is stored as a change to the stack of a row before it. */
#pragma once

#include "schema/base/vec.h"
#include "schema/blocks/block.h"

enum { CODE_BLOCK_MAX_ROWS = 65535, CODE_BLOCK_MAX_PUSHES = 1 << 25 };

/* What a code block says about one address. */
struct code_stack {
    uint32_t function;
    uint64_t function_offset;
    uint32_t depth;
    uint32_t sites[INLINE_MAX_DEPTH]; /* innermost first */
};

struct code_block;

/* Offsets from the block's start. Both ends belong to it. */
struct code_span {
    uint64_t first, last;
};

/* Rows by number. All that lies beyond the block's end is one more, a gap. */
uint32_t code_block_seek(const struct code_block *block, uint64_t offset);

/* False for a gap, which has no stack. The function offset is that of the row's start. */
bool code_block_row(const struct code_block *block, uint32_t number, struct code_span *ret_span,
                    struct code_stack *ret);

/* The rest is for decoders. */

/* A stack is a linked list from its top. `below` is a link's index, or IN_PART | a part's. */
#define IN_PART 0x80000000U
#define IN_GAP UINT32_MAX

struct stack_link {
    uint32_t site, below;
};

struct stack_top {
    struct stack_link link;
    uint32_t depth; /* 0 in a gap */
};

struct block_row {
    uint32_t offset;
    struct stack_link top;
};

struct block_part {
    uint64_t start; /* of the function, from the block's start, modulo 2^64 */
    uint32_t function;
};

/* A zeroed one is ready. It reuses its memory from block to block. */
struct code_builder {
    VEC(struct block_row) rows;
    VEC(struct block_part) parts;
    VEC(struct stack_link) links;
    uint64_t length;
};

static inline void code_builder_reset(struct code_builder *builder)
{
    builder->rows.count = builder->parts.count = builder->links.count = builder->length = 0;
}

/* These change a stack, and then it is added as a row. */
static inline enum fault stack_start(struct code_builder *builder, struct stack_top *top,
                                     uint32_t function, uint64_t offset, uint32_t site)
{
    *top = (struct stack_top){{site, IN_PART | (uint32_t)builder->parts.count}, 1};
    if (!vec_push(&builder->parts, (struct block_part){builder->length - offset, function}))
        return FAULT_NOMEM;
    return FAULT_NONE;
}

static inline enum fault stack_pop(const struct code_builder *builder, struct stack_top *top,
                                   uint64_t count)
{
    if (count >= top->depth)
        return FAULT_CORRUPT;
    for (top->depth -= (uint32_t)count; count; count--)
        top->link = builder->links.items[top->link.below];
    return FAULT_NONE;
}

/* Before that many stack_push(). */
static inline enum fault stack_reserve(struct code_builder *builder, const struct stack_top *top,
                                       uint64_t count)
{
    if (!top->depth || count > INLINE_MAX_DEPTH - top->depth ||
        builder->links.count > CODE_BLOCK_MAX_PUSHES)
        return FAULT_CORRUPT;
    return vec_reserve(&builder->links, builder->links.count + count) ? FAULT_NONE : FAULT_NOMEM;
}

static inline void stack_push(struct code_builder *builder, struct stack_top *top, uint32_t site)
{
    builder->links.items[builder->links.count] = top->link;
    *top = (struct stack_top){{site, (uint32_t)builder->links.count++}, top->depth + 1};
}

static inline enum fault code_builder_add(struct code_builder *builder, const struct stack_top *top,
                                          uint64_t length)
{
    if (!length || builder->length > UINT32_MAX || length > UINT64_MAX - builder->length ||
        builder->rows.count == CODE_BLOCK_MAX_ROWS)
        return FAULT_CORRUPT;
    if (!vec_push(&builder->rows, (struct block_row){(uint32_t)builder->length, top->link}))
        return FAULT_NOMEM;
    builder->length += length;
    return FAULT_NONE;
}

/* Like every decoder, gives one allocation for free() and its size. There must be a row. */
enum fault code_builder_finish(const struct code_builder *builder, void **ret, size_t *ret_size);
void code_builder_clear(struct code_builder *builder);
