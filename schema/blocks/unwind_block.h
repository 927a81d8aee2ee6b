/* Unwind blocks say, for each address, where the caller's registers are. docs/format-blocks.md
 * specifies their columns.
 *
 * A block is a run of whole functions, as the binary's CFI bounds them. A function is a run of
 * rows, and each row has one of the block's distinct rules. */
#pragma once

#include "schema/base/intern.h"
#include "schema/blocks/block.h"

enum { UNWIND_BLOCK_ROWS = 16384, RULE_MAX_REGISTERS = 64 };

enum place_kind {
    PLACE_UNDEFINED,
    PLACE_SAME,
    PLACE_AT_OFFSET, /* from the CFA */
    PLACE_IS_OFFSET,
    PLACE_IN_REGISTER, /* whose number is the offset */
    PLACE_AT_EXPRESSION,
    PLACE_IS_EXPRESSION,
    PLACE_KINDS
};

/* Where a value is. */
struct place {
    int64_t offset;
    const uint8_t *expression;
    uint32_t expression_size;
    uint16_t number; /* DWARF's, of the register */
    uint8_t kind;
};

enum rule_flags {
    RULE_SIGNAL_FRAME = 1,
    RULE_SIGNED_RETURN = 2, /* with AArch64's pointer authentication */
    RULE_CALLER_INTERRUPTED =
        4, /* as that of a signal frame is, though this is a function like any */
};

struct unwind_rule {
    struct place cfa;
    const struct place *registers;
    uint16_t register_count, return_register;
    uint8_t flags;
};

/* The place of a register, or NULL if it keeps its value. */
static inline const struct place *rule_place(const struct unwind_rule *rule, unsigned number)
{
    for (size_t i = rule->register_count; i--;)
        if (rule->registers[i].number == number)
            return &rule->registers[i];
    return NULL;
}

/* Whether the function has no caller. */
static inline bool rule_is_outermost(const struct unwind_rule *rule)
{
    const struct place *place = rule_place(rule, rule->return_register);
    return place && place->kind == PLACE_UNDEFINED;
}

void put_rule(struct buffer *out, const struct unwind_rule *rule);

/* A row on its way in. Its rule, as put_rule() wrote it, ends at `rule_end` of the function's. */
struct written_row {
    uint64_t length;
    size_t rule_end;
};

/* Zero it and set `packer` and `machine`. unwind_writer_finish() readies it for the next block. */
struct unwind_writer {
    struct packer *packer;
    uint16_t machine;
    size_t functions, rows;
    struct intern rules;
    VEC(uint32_t) followers; /* by rule number, which starts at 1; 0 is a function's start */
    bool failed;
};

void unwind_writer_function(struct unwind_writer *writer, uint64_t gap,
                            const struct written_row *rows, size_t count, const uint8_t *rules);
enum fault unwind_writer_finish(struct unwind_writer *writer, struct buffer *ret);
void unwind_writer_clear(struct unwind_writer *writer);

/* Offsets count from the block's start. */
struct unwind_row {
    uint64_t offset;
    uint32_t rule, function;
};

struct unwind_function {
    uint64_t start, end;
};

struct unwind_block {
    uint16_t machine;
    size_t row_count, function_count;
    struct unwind_row *rows;
    struct unwind_function *functions;
    struct unwind_rule *rules;
};

enum fault unwind_block_decode(struct reader *columns, void **ret, size_t *ret_size);
