#include "ingest/unwind/program.h"

#include <dwarf.h>
#include <elf.h>

enum {
    MAX_REMEMBERED = 256,
    FUNCTION_MAX_RULE_BYTES = 8 << 20,
    OPERAND_MASK = 0x3f,
    CFA_NEGATE_RA_STATE_WITH_PC = 0x2c,
    CFA_NEGATE_RA_STATE = 0x2d,
};

static void copy_state(struct frame_state *to, const struct frame_state *from)
{
    memcpy(to, from, offsetof(struct frame_state, registers) + from->count * sizeof(struct place));
}

/* The current rule holds up to `address`. */
static enum fault advance_to(struct frame_machine *machine, uint64_t address)
{
    if (address < machine->address)
        return FAULT_CORRUPT;
    uint64_t length = MIN(address, machine->end) - MIN(machine->address, machine->end);
    machine->address = address;
    if (!length)
        return FAULT_NONE;
    const struct frame_state *state = &machine->state;
    struct unwind_rule rule = {state->cfa, state->registers, state->count,
                               machine->common.return_register, state->flags};
    if (rule.cfa.kind != PLACE_IS_OFFSET)
        rule.cfa.number = 0;
    struct buffer *rules = &machine->rules;
    size_t start = rules->size, count = machine->rows.count;
    put_rule(rules, &rule);
    if (rules->failed)
        return FAULT_NOMEM;
    struct bytes added = {rules->data + start, rules->size - start};
    if (rules->size > FUNCTION_MAX_RULE_BYTES || added.size > machine->budget)
        return FAULT_CORRUPT;
    machine->budget -= added.size;
    size_t before = count > 1 ? machine->rows.items[count - 2].rule_end : 0;
    if (count && bytes_equal(added, (struct bytes){rules->data + before, start - before})) {
        machine->rows.items[count - 1].length += length;
        rules->size = start;
        return FAULT_NONE;
    }
    return vec_push(&machine->rows, (struct written_row){length, rules->size}) ? FAULT_NONE
                                                                               : FAULT_NOMEM;
}

static enum fault advance_by(struct frame_machine *machine, uint64_t steps)
{
    return advance_to(machine, machine->address + steps * machine->common.code_factor);
}

/* With a NULL place, the register is no longer listed. */
static enum fault set_register(struct frame_state *state, uint64_t number,
                               const struct place *place)
{
    struct place *at = state->registers, *end = at + state->count;
    while (at < end && at->number < number)
        at++;
    bool listed = at < end && at->number == number;
    if (number > UINT16_MAX || (place && !listed && state->count == RULE_MAX_REGISTERS))
        return FAULT_CORRUPT;
    if (listed && !place) {
        memmove(at, at + 1, (size_t)(end - at - 1) * sizeof(*at));
        state->count--;
    } else if (place && !listed) {
        memmove(at + 1, at, (size_t)(end - at) * sizeof(*at));
        state->count++;
    }
    if (place) {
        *at = *place;
        at->number = (uint16_t)number;
    }
    return FAULT_NONE;
}

static enum fault restore_register(struct frame_machine *machine, uint64_t number)
{
    struct unwind_rule initial = {.registers = machine->initial.registers,
                                  .register_count = machine->initial.count};
    return set_register(&machine->state, number, rule_place(&initial, (unsigned)number));
}

static int64_t read_offset(const struct frame_machine *machine, struct reader *reader,
                           bool is_signed)
{
    return (int64_t)((is_signed ? read_signed_varint(reader) : read_varint(reader)) *
                     machine->common.data_factor);
}

static void read_expression(struct reader *reader, enum place_kind kind, struct place *place)
{
    struct bytes bytes = read_bytes(reader, read_varint(reader));
    if (bytes.size > UINT16_MAX)
        reader_fail(reader);
    place->kind = (uint8_t)kind;
    place->expression = bytes.data;
    place->expression_size = (uint32_t)bytes.size;
}

/* The instructions whose first operand is a register. */
static enum fault run_register_op(struct frame_machine *machine, struct reader *reader, uint8_t op)
{
    uint64_t number = read_varint(reader);
    struct place place = {0};
    switch (op) {
    case DW_CFA_restore_extended:
        return restore_register(machine, number);
    case DW_CFA_undefined:
    case DW_CFA_same_value:
        place.kind = op == DW_CFA_undefined ? PLACE_UNDEFINED : PLACE_SAME;
        break;
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
    case DW_CFA_GNU_negative_offset_extended:
        place.kind = PLACE_AT_OFFSET;
        place.offset = read_offset(machine, reader, op == DW_CFA_offset_extended_sf);
        if (op == DW_CFA_GNU_negative_offset_extended)
            place.offset = (int64_t)(0 - (uint64_t)place.offset);
        break;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        place.kind = PLACE_IS_OFFSET;
        place.offset = read_offset(machine, reader, op == DW_CFA_val_offset_sf);
        break;
    case DW_CFA_register:
        place.kind = PLACE_IN_REGISTER;
        place.offset = (int64_t)read_varint(reader);
        break;
    case DW_CFA_expression:
    case DW_CFA_val_expression:
        read_expression(reader, op == DW_CFA_expression ? PLACE_AT_EXPRESSION : PLACE_IS_EXPRESSION,
                        &place);
        break;
    default:
        return FAULT_CORRUPT;
    }
    return set_register(&machine->state, number, &place);
}

static enum fault define_cfa(struct frame_machine *machine, struct reader *reader, uint8_t op)
{
    struct place *cfa = &machine->state.cfa;
    if (op == DW_CFA_def_cfa || op == DW_CFA_def_cfa_sf || op == DW_CFA_def_cfa_register) {
        uint64_t number = read_varint(reader);
        if (number > UINT16_MAX)
            return FAULT_CORRUPT;
        cfa->kind = PLACE_IS_OFFSET;
        cfa->number = (uint16_t)number;
    }
    if (op == DW_CFA_def_cfa || op == DW_CFA_def_cfa_offset)
        cfa->offset = (int64_t)read_varint(reader);
    else if (op == DW_CFA_def_cfa_expression)
        read_expression(reader, PLACE_IS_EXPRESSION, cfa);
    else if (op != DW_CFA_def_cfa_register)
        cfa->offset = read_offset(machine, reader, true);
    return FAULT_NONE;
}

/* As in every unwinder, and unlike in the standard, the CFA is part of the state. */
static enum fault push_or_pop(struct frame_machine *machine, bool push)
{
    size_t count = machine->remembered.count;
    if (push ? count == MAX_REMEMBERED : !count)
        return FAULT_CORRUPT;
    if (!vec_reserve(&machine->remembered, count + 1))
        return FAULT_NOMEM;
    if (push)
        copy_state(&machine->remembered.items[machine->remembered.count++], &machine->state);
    else
        copy_state(&machine->state, &machine->remembered.items[--machine->remembered.count]);
    return FAULT_NONE;
}

static enum fault run_extended_op(struct frame_machine *machine, struct reader *reader, uint8_t op)
{
    const struct common_entry *common = &machine->common;
    switch (op) {
    case DW_CFA_GNU_args_size:
        read_varint(reader);
        return FAULT_NONE;
    case DW_CFA_nop:
        return FAULT_NONE;
    case DW_CFA_set_loc:
        return advance_to(machine,
                          read_encoded_pointer(common->section, reader, common->pointer_encoding));
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        return advance_by(machine, read_uint(reader, (size_t)1 << (op - DW_CFA_advance_loc1)));
    case DW_CFA_remember_state:
    case DW_CFA_restore_state:
        return push_or_pop(machine, op == DW_CFA_remember_state);
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_register:
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_offset_sf:
    case DW_CFA_def_cfa_expression:
        return define_cfa(machine, reader, op);
    case CFA_NEGATE_RA_STATE:
    case CFA_NEGATE_RA_STATE_WITH_PC:
        machine->state.flags ^= RULE_SIGNED_RETURN;
        return machine->machine == EM_AARCH64 ? FAULT_NONE : FAULT_CORRUPT;
    default:
        return run_register_op(machine, reader, op);
    }
}

static enum fault run_program(struct frame_machine *machine, struct bytes program)
{
    struct reader reader = reader_at(program, 0, false);
    enum fault fault = FAULT_NONE;
    while (!fault && reader_left(&reader)) {
        uint8_t op = read_u8(&reader), operand = op & OPERAND_MASK;
        if (op - operand == DW_CFA_advance_loc)
            fault = advance_by(machine, operand);
        else if (op - operand == DW_CFA_restore)
            fault = restore_register(machine, operand);
        else if (op - operand == DW_CFA_offset)
            fault = set_register(
                &machine->state, operand,
                &(struct place){read_offset(machine, &reader, false), .kind = PLACE_AT_OFFSET});
        else
            fault = run_extended_op(machine, &reader, op);
    }
    return !fault && reader.failed ? FAULT_CORRUPT : fault;
}

enum fault frame_machine_run(struct frame_machine *machine, const struct function_entry *function)
{
    if (!common_entry_load(function->section, function->common_offset, &machine->common))
        return FAULT_CORRUPT;
    machine->rows.count = machine->remembered.count = machine->state.count =
        machine->initial.count = 0;
    buffer_reset(&machine->rules);
    machine->state.cfa = (struct place){0};
    machine->state.flags = machine->common.is_signal_frame ? RULE_SIGNAL_FRAME : 0;
    machine->address = function->start;
    machine->end = function->end;
    enum fault fault = run_program(machine, machine->common.program);
    copy_state(&machine->initial, &machine->state);
    fault = fault ?: run_program(machine, function->program);
    return fault ?: advance_to(machine, MAX(machine->address, machine->end));
}

void frame_machine_clear(struct frame_machine *machine)
{
    free(machine->remembered.items);
    free(machine->rows.items);
    free(machine->rules.data);
}
