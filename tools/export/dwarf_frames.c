#include "tools/export/dwarf_frames.h"

#include <dwarf.h>

#include "ext/query/rule_sweep.h"
#include "schema/base/intern.h"

enum { CFA_NEGATE_RA_STATE = 0x2d, SHORT_OPERANDS = 64 };

struct frame_writer {
    const struct target *target;
    struct buffer *out;
    struct intern common_keys;
    VEC(size_t) commons; /* by those: where the CIE is */
    bool is_open;
    size_t entry;                 /* where the open FDE is */
    uint64_t start, address, end; /* its first, that of its last row, and that row's end */
};

/* DWARF has one flag for both. */
static bool interrupts(const struct unwind_rule *rule)
{
    return rule->flags & (RULE_SIGNAL_FRAME | RULE_CALLER_INTERRUPTED);
}

static void close_entry(struct frame_writer *writer, size_t start)
{
    while (!writer->out->failed && writer->out->size % writer->target->address_size)
        put_u8(writer->out, DW_CFA_nop);
    close_length(writer->target, writer->out, start);
}

/* It has no instructions. Offsets count in bytes, downwards. */
static size_t find_common(struct frame_writer *writer, const struct unwind_rule *rule)
{
    struct buffer *out = writer->out;
    bool is_new;
    uint32_t number =
        intern_words(&writer->common_keys, (uint64_t[]){rule->return_register, interrupts(rule)}, 2,
                     NULL, &is_new);
    if (!number || (is_new && !vec_push(&writer->commons, out->size)))
        out->failed = true;
    if (out->failed || !is_new)
        return out->failed ? 0 : writer->commons.items[number - 1];
    size_t start = open_length(writer->target, out);
    put_word(writer->target, out, UINT32_MAX, 4);
    put_u8(out, 3);
    put_text(out, interrupts(rule) ? "zS" : "");
    put_bytes(out, (uint8_t[]){0, 1, 0x7f}, 3);
    put_varint(out, rule->return_register);
    if (interrupts(rule))
        put_u8(out, 0);
    close_entry(writer, start);
    return start;
}

static void close_function(struct frame_writer *writer)
{
    size_t size = writer->target->address_size;
    if (writer->is_open) {
        patch_word(writer->target, writer->out, writer->entry + 8 + size,
                   writer->end - writer->start, size);
        close_entry(writer, writer->entry);
    }
    writer->is_open = false;
}

static void open_function(struct frame_writer *writer, const struct swept_rule *row)
{
    size_t common = find_common(writer, row->rule);
    writer->is_open = true;
    writer->start = writer->address = row->addresses.first;
    writer->entry = open_length(writer->target, writer->out);
    put_word(writer->target, writer->out, common, 4);
    put_address(writer->target, writer->out, writer->start);
    put_address(writer->target, writer->out, 0);
    if (interrupts(row->rule))
        put_u8(writer->out, 0);
}

static void put_advance(struct frame_writer *writer, uint64_t distance)
{
    if (distance >= SHORT_OPERANDS) {
        size_t size = distance <= UINT8_MAX ? 1 : 4;
        put_u8(writer->out, size == 1 ? DW_CFA_advance_loc1 : DW_CFA_advance_loc4);
        put_word(writer->target, writer->out, distance, size);
    } else if (distance) {
        put_u8(writer->out, (uint8_t)(DW_CFA_advance_loc | distance));
    }
}

static void put_expression(struct buffer *out, const struct place *place)
{
    put_varint(out, place->expression_size);
    put_bytes(out, place->expression, place->expression_size);
}

static int64_t factored(const struct place *place)
{
    return (int64_t)(0 - (uint64_t)place->offset);
}

static void put_cfa(struct buffer *out, const struct place *cfa, const struct place *before)
{
    if (cfa->kind == PLACE_IS_EXPRESSION) {
        put_u8(out, DW_CFA_def_cfa_expression);
        put_expression(out, cfa);
    } else if (cfa->offset < 0) {
        put_u8(out, DW_CFA_def_cfa_sf);
        put_varint(out, cfa->number);
        put_signed(out, factored(cfa));
    } else {
        bool has_register = before->kind == cfa->kind && before->number == cfa->number;
        put_u8(out, has_register ? DW_CFA_def_cfa_offset : DW_CFA_def_cfa);
        if (!has_register)
            put_varint(out, cfa->number);
        put_varint(out, (uint64_t)cfa->offset);
    }
}

static void put_place(struct buffer *out, const struct place *place)
{
    static const uint8_t opcodes[PLACE_KINDS] = {
        DW_CFA_undefined, DW_CFA_same_value, DW_CFA_offset_extended_sf, DW_CFA_val_offset_sf,
        DW_CFA_register,  DW_CFA_expression, DW_CFA_val_expression};
    if (place->kind == PLACE_AT_OFFSET && place->number < SHORT_OPERANDS && place->offset <= 0) {
        put_u8(out, (uint8_t)(DW_CFA_offset | place->number));
        put_varint(out, (uint64_t)factored(place));
        return;
    }
    put_u8(out, opcodes[place->kind]);
    put_varint(out, place->number);
    if (place->kind == PLACE_AT_OFFSET || place->kind == PLACE_IS_OFFSET)
        put_signed(out, factored(place));
    else if (place->kind == PLACE_IN_REGISTER)
        put_varint(out, (uint64_t)place->offset);
    else if (place->kind >= PLACE_AT_EXPRESSION)
        put_expression(out, place);
}

static void put_changes(struct buffer *out, const struct unwind_rule *rule,
                        const struct unwind_rule *before)
{
    if (rule->cfa.kind != PLACE_UNDEFINED && !places_equal(&rule->cfa, &before->cfa))
        put_cfa(out, &rule->cfa, &before->cfa);
    for (size_t i = 0; i < rule->register_count; i++)
        if (!places_equal(&rule->registers[i], rule_place(before, rule->registers[i].number)))
            put_place(out, &rule->registers[i]);
    for (size_t i = 0; i < before->register_count; i++) {
        uint16_t number = before->registers[i].number;
        if (rule_place(rule, number))
            continue;
        put_u8(out, number < SHORT_OPERANDS ? (uint8_t)(DW_CFA_restore | number)
                                            : DW_CFA_restore_extended);
        if (number >= SHORT_OPERANDS)
            put_varint(out, number);
    }
    if ((rule->flags ^ before->flags) & RULE_SIGNED_RETURN)
        put_u8(out, CFA_NEGATE_RA_STATE);
}

/* No instruction changes what the CIE says, or takes the CFA away. */
static bool needs_new_entry(const struct frame_writer *writer, const struct swept_rule *row)
{
    const struct unwind_rule *rule = row->rule, *before = row->before;
    return rule->return_register != before->return_register ||
           interrupts(rule) != interrupts(before) ||
           (rule->cfa.kind == PLACE_UNDEFINED && before->cfa.kind != PLACE_UNDEFINED) ||
           row->addresses.first - writer->address > UINT32_MAX;
}

static bool take_rule(void *context, const struct swept_rule *row, struct error *error)
{
    struct frame_writer *writer = context;
    bool is_first = !row->before || needs_new_entry(writer, row);
    if (is_first) {
        close_function(writer);
        open_function(writer, row);
    }
    put_advance(writer, row->addresses.first - writer->address);
    put_changes(writer->out, row->rule, is_first ? &(struct unwind_rule){0} : row->before);
    writer->address = row->addresses.first;
    writer->end = row->addresses.last + 1;
    return !writer->out->failed || fail_nomem(error);
}

bool put_frames(struct engine *engine, const struct build_key *key, const struct target *target,
                struct buffer *out, struct error *error)
{
    struct frame_writer writer = {target, .out = out};
    bool ok = rules_visit(engine, key, take_rule, &writer, error);
    close_function(&writer);
    intern_clear(&writer.common_keys);
    free(writer.commons.items);
    return ok && (!out->failed || fail_nomem(error));
}
