#include "ingest/dwarf/line_program.h"

#include <dwarf.h>

#include "schema/base/sort.h"

enum { MAX_PADDING = 64 };

struct machine {
    struct line_table *table;
    struct line_header *header;
    const spans *code;
    struct placement placement;
    struct reader reader;
    struct line_row row; /* with the address as the program has it */
    uint64_t operation;  /* within a VLIW instruction */
    size_t first_row;    /* of the open sequence */
    bool discarded;      /* the address last set was not in code, whatever it has become */
    bool from_zero;      /* the rows have gone on from 0 or 1, in code or not */
    bool sets_each_row;  /* gcc's own tables do, and have a sequence for each function */
    uint64_t zero_end;   /* of the sequence before, if it was `from_zero` */
    bool no_memory;
};

void line_table_reset(struct line_table *table)
{
    table->rows.count = table->sequences.count = 0;
    table->doubt_limit = 0;
}

void line_table_clear(struct line_table *table)
{
    free(table->rows.items);
    free(table->sequences.items);
}

static inline uint64_t here(const struct machine *machine)
{
    return place_code(machine->placement, machine->row.address);
}

static void close_sequence(struct machine *machine, uint64_t end)
{
    struct line_table *table = machine->table;
    while (table->rows.count > machine->first_row &&
           table->rows.items[table->rows.count - 1].address >= end)
        table->rows.count--;
    size_t count = table->rows.count - machine->first_row;
    if (!count)
        return;
    uint64_t start = table->rows.items[machine->first_row].address;
    machine->from_zero |= start <= 1 || (machine->sets_each_row && machine->zero_end &&
                                         start - machine->zero_end < MAX_PADDING);
    machine->zero_end = machine->from_zero ? end : 0;
    if (machine->from_zero)
        table->doubt_limit = MAX(table->doubt_limit, end);
    struct sequence sequence = {
        start, end, 0, (uint32_t)machine->first_row, (uint32_t)count, machine->from_zero};
    if (machine->discarded)
        table->rows.count = machine->first_row;
    else
        machine->no_memory |=
            table->rows.count > UINT32_MAX || !vec_push(&table->sequences, sequence);
    machine->first_row = table->rows.count;
}

static inline void add_row(struct machine *machine)
{
    struct line_table *table = machine->table;
    struct line_row row = machine->row;
    row.address = here(machine);
    if (table->rows.count > machine->first_row) {
        uint64_t last = table->rows.items[table->rows.count - 1].address;
        if (last == row.address)
            table->rows.count--;
        else if (last > row.address)
            close_sequence(machine, last);
    }
    machine->no_memory |= !vec_push(&table->rows, row);
    machine->row.discriminator = 0;
}

static inline void advance(struct machine *machine, uint64_t operations)
{
    unsigned per_instruction = machine->header->operations_per_instruction;
    if (per_instruction > 1) {
        operations += machine->operation;
        machine->operation = operations % per_instruction;
        operations /= per_instruction;
    }
    machine->row.address += operations * machine->header->instruction_size;
}

/* Some producers set the address for every row, and the last one may be a section's end. */
static void set_address(struct machine *machine, uint64_t written)
{
    uint64_t address = place_code(machine->placement, written);
    bool goes_on = machine->table->rows.count > machine->first_row && address >= here(machine);
    bool discarded = !spans_find(machine->code, address) &&
                     !(goes_on && !machine->discarded && spans_find(machine->code, address - 1));
    if (!goes_on || discarded != machine->discarded)
        close_sequence(machine, here(machine));
    machine->from_zero &= goes_on;
    machine->sets_each_row |= goes_on;
    machine->discarded = discarded;
    machine->row.address = written;
    machine->operation = 0;
}

static void start_sequence(struct machine *machine)
{
    machine->row = (struct line_row){.file = 1, .line = 1};
    set_address(machine, 0);
}

static void run_extended(struct machine *machine)
{
    struct bytes bytes = read_bytes(&machine->reader, read_varint(&machine->reader));
    struct reader operands = reader_at(bytes, 0, machine->reader.big_endian);
    switch (read_u8(&operands)) {
    case DW_LNE_end_sequence:
        close_sequence(machine, here(machine));
        start_sequence(machine);
        break;
    case DW_LNE_set_address:
        set_address(machine, read_uint(&operands, MIN(reader_left(&operands), 8)));
        break;
    case DW_LNE_define_file:
        machine->no_memory |=
            !line_header_add_file(machine->header, read_string(&operands), &operands);
        break;
    case DW_LNE_set_discriminator:
        machine->row.discriminator = (uint32_t)read_varint(&operands);
        break;
    default:
        break;
    }
}

static inline void run_standard(struct machine *machine, uint8_t opcode)
{
    const struct line_header *header = machine->header;
    struct reader *reader = &machine->reader;
    switch (opcode) {
    case 0:
        run_extended(machine);
        break;
    case DW_LNS_copy:
        add_row(machine);
        break;
    case DW_LNS_advance_pc:
        advance(machine, read_varint(reader));
        break;
    case DW_LNS_advance_line:
        machine->row.line += (uint32_t)read_signed_varint(reader);
        break;
    case DW_LNS_set_file:
        machine->row.file = (uint32_t)read_varint(reader);
        break;
    case DW_LNS_set_column:
        machine->row.column = (uint32_t)read_varint(reader);
        break;
    case DW_LNS_const_add_pc:
        advance(machine, (255U - header->opcode_base) / header->line_range);
        break;
    case DW_LNS_fixed_advance_pc:
        machine->row.address += read_uint(reader, 2);
        machine->operation = 0;
        break;
    default:
        for (unsigned i = 0; i < header->operand_counts.data[opcode - 1]; i++)
            read_varint(reader);
    }
}

static inline bool sequence_before(const struct sequence *a, const struct sequence *b)
{
    return a->start != b->start ? a->start < b->start : a->first_row < b->first_row;
}

DEFINE_SORT(sort_sequences, struct sequence, sequence_before)

/* Folded functions are equally long. Sequences that only start together are at a tombstone. */
static void doubt_shared_starts(struct line_table *table)
{
    struct sequence *sequences = table->sequences.items;
    for (size_t first = 0, next = 0; first < table->sequences.count; first = next) {
        bool differ = false;
        for (; next < table->sequences.count && sequences[next].start == sequences[first].start;
             next++)
            differ |= sequences[next].end != sequences[first].end;
        for (size_t i = first; differ && i < next; i++) {
            sequences[i].is_doubtful = true;
            table->doubt_limit = MAX(table->doubt_limit, sequences[i].end);
        }
    }
}

enum fault line_table_run(struct line_table *table, struct line_header *header, const spans *code,
                          struct placement placement)
{
    struct machine machine = {table, header, code, placement, .reader = header->program};
    start_sequence(&machine);
    while (reader_left(&machine.reader)) {
        uint8_t opcode = read_u8(&machine.reader);
        if (opcode < header->opcode_base) {
            run_standard(&machine, opcode);
            continue;
        }
        uint8_t special = (uint8_t)(opcode - header->opcode_base);
        advance(&machine, special / header->line_range);
        machine.row.line += (uint32_t)(header->line_base + special % header->line_range);
        add_row(&machine);
    }
    close_sequence(&machine, here(&machine));
    if (machine.no_memory || machine.reader.failed)
        return machine.no_memory ? FAULT_NOMEM : FAULT_CORRUPT;

    struct sequence *sequences = table->sequences.items;
    sort_sequences(sequences, table->sequences.count);
    doubt_shared_starts(table);
    for (size_t i = 0; i < table->sequences.count; i++)
        sequences[i].reach = MAX(sequences[i].end, i ? sequences[i - 1].reach : 0);
    return FAULT_NONE;
}
