#include "tools/export/breakpad_frames.h"

#include <dwarf.h>
#include <elf.h>
#include <errno.h>

#include "ext/query/rule_sweep.h"
#include "tools/output/text.h"

struct frame_writer {
    uint64_t base;
    struct buffer *out;
    FILE *stream;
    uint16_t machine;
    struct buffer rows; /* of the open record, after its size */
    uint64_t start, end;
    bool is_open;
};

bool breakpad_flush(struct buffer *out, FILE *stream, bool is_last, struct error *error)
{
    enum { WRITE_SIZE = 256 << 10 };
    if (out->failed)
        return fail_nomem(error);
    return (!is_last && out->size < WRITE_SIZE) || buffer_write(out, stream) ||
           fail(error, FAULT_IO, "cannot write it: %s", strerror(errno));
}

void put_breakpad_number(struct buffer *out, uint64_t number)
{
    char memory[NUMBER_TEXT_SIZE];
    struct bytes text = format_hex(number, memory);
    put_u8(out, ' ');
    put_bytes(out, text.data + 2, text.size - 2);
}

/* Only the general registers have names. */
static bool put_register(const struct frame_writer *writer, struct buffer *out, uint64_t number)
{
    static const char *const x86[] = {"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp",
                                      "r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15"};
    enum { ARM_SP = 31 };
    if (writer->machine == EM_X86_64 ? number >= COUNT_OF(x86) : number > ARM_SP)
        return false;
    if (writer->machine == EM_X86_64)
        put_format(out, " $%s", x86[number]);
    else if (number == ARM_SP)
        put_text(out, " sp");
    else
        put_format(out, " x%u", (unsigned)number);
    return true;
}

/* A register plus an offset, and any loads from there: what signal frames and realigned stacks
 * have. */
static bool put_expression(const struct frame_writer *writer, struct buffer *out,
                           const struct place *place)
{
    struct reader reader =
        reader_at((struct bytes){place->expression, place->expression_size}, 0, false);
    uint8_t first = read_u8(&reader);
    if (first < DW_OP_breg0 || first > DW_OP_breg31 ||
        !put_register(writer, out, (unsigned)(first - DW_OP_breg0)))
        return false;
    put_format(out, " %lld +", (long long)read_signed_varint(&reader));
    while (reader_left(&reader) && *reader.at == DW_OP_deref && read_u8(&reader))
        put_text(out, " ^");
    put_text(out, place->kind == PLACE_AT_EXPRESSION ? " ^" : "");
    return !reader.failed && !reader_left(&reader);
}

/* A NULL place is the register's own value. One that is lost is 0, which as a return address ends
 * the stack. */
static bool put_place(const struct frame_writer *writer, struct buffer *out, unsigned number,
                      const struct place *place)
{
    switch (place ? place->kind : PLACE_SAME) {
    case PLACE_UNDEFINED:
        put_text(out, " 0");
        return true;
    case PLACE_SAME:
        return put_register(writer, out, number);
    case PLACE_IN_REGISTER:
        return put_register(writer, out, (uint64_t)place->offset);
    case PLACE_AT_OFFSET:
    case PLACE_IS_OFFSET:
        put_format(out, " .cfa %lld +%s", (long long)place->offset,
                   place->kind == PLACE_AT_OFFSET ? " ^" : "");
        return true;
    default:
        return put_expression(writer, out, place);
    }
}

static bool put_cfa(const struct frame_writer *writer, struct buffer *out, const struct place *cfa)
{
    put_text(out, " .cfa:");
    if (cfa->kind != PLACE_IS_OFFSET)
        return cfa->kind == PLACE_IS_EXPRESSION && put_expression(writer, out, cfa);
    bool ok = put_register(writer, out, cfa->number);
    put_format(out, " %lld +", (long long)cfa->offset);
    return ok;
}

static void put_saved(const struct frame_writer *writer, struct buffer *out, unsigned number,
                      const struct place *place)
{
    if (!put_register(writer, out, number))
        return;
    put_u8(out, ':');
    size_t value = out->size;
    if (!put_place(writer, out, number, place) && !out->failed) {
        out->size = value;
        put_text(out, " 0");
    }
}

static bool put_changes(const struct frame_writer *writer, struct buffer *out,
                        const struct swept_rule *row)
{
    const struct unwind_rule *rule = row->rule,
                             *before = writer->is_open ? row->before : &(struct unwind_rule){0};
    unsigned ra = rule->return_register;
    const struct place *now = rule_place(rule, ra), *then = rule_place(before, ra);
    if ((!writer->is_open || !places_equal(&rule->cfa, &before->cfa)) &&
        !put_cfa(writer, out, &rule->cfa))
        return false;
    if (!writer->is_open || ra != before->return_register ||
        (now != then && !places_equal(now, then))) {
        put_text(out, " .ra:");
        if (!put_place(writer, out, ra, now))
            return false;
    }
    for (size_t i = 0; i < rule->register_count; i++)
        if (rule->registers[i].number != ra &&
            !places_equal(&rule->registers[i], rule_place(before, rule->registers[i].number)))
            put_saved(writer, out, rule->registers[i].number, &rule->registers[i]);
    for (size_t i = 0; i < before->register_count; i++)
        if (before->registers[i].number != ra && !rule_place(rule, before->registers[i].number))
            put_saved(writer, out, before->registers[i].number, NULL);
    return true;
}

static void close_record(struct frame_writer *writer)
{
    if (writer->is_open) {
        put_text(writer->out, "STACK CFI INIT");
        put_breakpad_number(writer->out, writer->start - writer->base);
        put_breakpad_number(writer->out, writer->end - writer->start);
        put_bytes(writer->out, writer->rows.data, writer->rows.size);
    }
    writer->out->failed |= writer->rows.failed;
    buffer_reset(&writer->rows);
    writer->is_open = false;
}

static bool take_rule(void *context, const struct swept_rule *row, struct error *error)
{
    struct frame_writer *writer = context;
    struct buffer *rows = &writer->rows;
    writer->machine = row->machine;
    if (!row->before)
        close_record(writer);
    size_t start = rows->size;
    if (writer->is_open) {
        put_text(rows, "STACK CFI");
        put_breakpad_number(rows, row->addresses.first - writer->base);
    } else {
        writer->start = row->addresses.first;
    }
    size_t changes = rows->size;
    if (row->addresses.first >= writer->base && put_changes(writer, rows, row)) {
        put_u8(rows, '\n');
        rows->size = rows->size == changes + 1 ? start : rows->size;
        writer->end = row->addresses.last + 1;
        writer->is_open = true;
    } else {
        rows->size = start;
        close_record(writer);
    }
    return breakpad_flush(writer->out, writer->stream, false, error);
}

bool put_breakpad_frames(const struct export_source *source, uint64_t base, struct buffer *out,
                         FILE *stream, struct error *error)
{
    struct frame_writer writer = {base, out, .stream = stream};
    struct build_key key = build_key_of(&source->outline->record.id);
    bool ok = rules_visit(source->handles[0]->engine, &key, take_rule, &writer, error);
    close_record(&writer);
    free(writer.rows.data);
    return ok;
}
