#include "ingest/dwarf/die_reader.h"

/* Real abbreviations number a few thousand. */
enum { MAX_CODE = 1 << 20 };

enum { PREFETCH_DISTANCE = 1024 };

void die_reader_start(struct die_reader *die_reader, struct die_unit *unit)
{
    const struct handle *handle = unit->handle;
    const struct unit_header *header = &unit->header;
    struct bytes info = {handle->bytes.of[DEBUG_INFO].data, header->end};
    die_reader->reader = reader_at(info, header->first_die, handle->bytes.big_endian);
    die_reader->table = reader_at(handle->bytes.of[DEBUG_ABBREV], header->abbreviations, false);
    die_reader->encoding = header->encoding;
    die_reader->unit_start = info.data + header->start;
    die_reader->table_end = die_reader->table.end;
    die_reader->die_unit = unit;
    die_reader->unit++;
    die_reader->moves.count = die_reader->fields.count = 0;
}

void die_reader_clear(struct die_reader *die_reader)
{
    free(die_reader->abbreviations.items);
    free(die_reader->moves.items);
    free(die_reader->fields.items);
}

static bool is_found(const struct die_reader *die_reader, uint64_t code)
{
    return code < die_reader->abbreviations.count &&
           die_reader->abbreviations.items[code].unit == die_reader->unit;
}

/* Read the table as far as that code. */
static enum fault find_abbreviation(struct die_reader *die_reader, uint64_t wanted)
{
    while (!is_found(die_reader, wanted)) {
        uint64_t code = read_varint(&die_reader->table);
        struct abbreviation found = {die_reader->table.at, die_reader->unit, NOT_COMPILED,
                                     .first_field = NOT_COMPILED};
        abbreviation_skip(&die_reader->table);
        if (!code || code >= MAX_CODE || die_reader->table.failed) {
            reader_fail(&die_reader->table);
            return FAULT_CORRUPT;
        }
        while (die_reader->abbreviations.count <= code)
            if (!vec_push(&die_reader->abbreviations, (struct abbreviation){0}))
                return FAULT_NOMEM;
        if (!is_found(die_reader, code))
            die_reader->abbreviations.items[code] = found;
    }
    return FAULT_NONE;
}

/* Goes through the attributes of an abbreviation that has been found, and so is whole. */
struct specification {
    struct reader reader;
    size_t count;
    uint64_t name, form;
    const uint8_t *constant;
};

static struct specification begin_specification(const struct die_reader *die_reader,
                                                struct abbreviation *abbreviation)
{
    struct specification at = {
        .reader = {abbreviation->specification, .end = die_reader->table_end}};
    abbreviation->tag = (int)(read_varint(&at.reader) & INT32_MAX);
    abbreviation->has_children = read_u8(&at.reader) == DW_CHILDREN_yes;
    return at;
}

static bool next_attribute(struct specification *at)
{
    at->name = read_varint(&at->reader);
    at->form = read_varint(&at->reader);
    at->constant = at->reader.at;
    if (at->form == DW_FORM_implicit_const)
        read_varint(&at->reader);
    return at->name || at->form;
}

static enum fault compile_moves(struct die_reader *die_reader, struct abbreviation *abbreviation)
{
    struct move move = {0};
    uint32_t first = (uint32_t)die_reader->moves.count;
    for (struct specification at = begin_specification(die_reader, abbreviation);
         next_attribute(&at);) {
        if (at.count++ == DIE_MAX_ATTRIBUTES || !at.form || at.form > UINT16_MAX)
            return FAULT_CORRUPT;
        abbreviation->has_code |= at.name == DW_AT_low_pc || at.name == DW_AT_ranges;
        abbreviation->has_indirect_form |= at.form == DW_FORM_indirect;
        int size = form_size(at.form, die_reader->encoding);
        move.is_sibling =
            at.name == DW_AT_sibling && at.form >= DW_FORM_ref1 && at.form <= DW_FORM_ref_udata;
        if (size != FORM_VARIABLE && !move.is_sibling) {
            move.skip += (uint32_t)size;
            continue;
        }
        move.form = (uint16_t)at.form;
        move.is_location = abbreviation->tag == DW_TAG_variable && at.name == DW_AT_location &&
                           (at.form == DW_FORM_exprloc || at.form == DW_FORM_block1);
        if (!vec_push(&die_reader->moves, move))
            return FAULT_NOMEM;
        move = (struct move){0};
    }
    if (!vec_push(&die_reader->moves, move))
        return FAULT_NOMEM;
    abbreviation->first_move = first;
    return abbreviation->tag ? FAULT_NONE : FAULT_CORRUPT;
}

/* After compile_moves(), which has checked the forms. */
static enum fault compile_fields(struct die_reader *die_reader, struct abbreviation *abbreviation)
{
    uint32_t first = (uint32_t)die_reader->fields.count, skip = 0;
    for (struct specification at = begin_specification(die_reader, abbreviation);
         next_attribute(&at);) {
        int size = form_size(at.form, die_reader->encoding);
        struct field field = {skip, (uint16_t)at.form, (uint8_t)attribute_classify(at.name),
                              size == FORM_VARIABLE,
                              at.form == DW_FORM_implicit_const ? at.constant : NULL};
        if (field.which || field.is_variable) {
            if (!vec_push(&die_reader->fields, field))
                return FAULT_NOMEM;
            skip = 0;
        }
        skip += field.is_variable ? 0 : (uint32_t)size;
    }
    if (!vec_push(&die_reader->fields, (struct field){.skip = skip}))
        return FAULT_NOMEM;
    abbreviation->first_field = first;
    return FAULT_NONE;
}

__attribute__((noinline)) static enum fault compile(struct die_reader *die_reader, uint64_t code)
{
    enum fault fault = find_abbreviation(die_reader, code);
    if (fault)
        return fault;
    return compile_moves(die_reader, &die_reader->abbreviations.items[code]);
}

static inline enum fault prepare(struct die_reader *die_reader, uint64_t code,
                                 struct abbreviation **ret)
{
    if (!is_found(die_reader, code) ||
        die_reader->abbreviations.items[code].first_move == NOT_COMPILED) {
        enum fault fault = compile(die_reader, code);
        if (fault)
            return fault;
    }
    *ret = &die_reader->abbreviations.items[code];
    return FAULT_NONE;
}

enum fault die_reader_next(struct die_reader *die_reader, struct entry *ret)
{
    struct reader *reader = &die_reader->reader;
    *ret = (struct entry){.start = reader->at};
    /* Jumps to siblings defeat the processor's own guesses. */
    for (size_t line = 0; line < 2; line++)
        __builtin_prefetch(reader->at + MIN(reader_left(reader), PREFETCH_DISTANCE + 64 * line));
    uint64_t code = read_varint(reader);
    if (!code)
        return reader->failed ? FAULT_CORRUPT : FAULT_NONE;
    struct abbreviation *abbreviation;
    enum fault fault = prepare(die_reader, code, &abbreviation);
    if (fault)
        return fault;
    ret->abbreviation = abbreviation;
    for (const struct move *move = &die_reader->moves.items[abbreviation->first_move];; move++) {
        read_bytes(reader, move->skip);
        if (!move->form)
            return reader->failed ? FAULT_CORRUPT : FAULT_NONE;
        if (move->is_location)
            ret->location = reader->at;
        uint64_t value = move->form == DW_FORM_ref4
                             ? read_uint(reader, 4)
                             : form_read(reader, move->form, die_reader->encoding);
        if (move->is_sibling)
            ret->sibling = value;
    }
}

bool die_reader_jump(struct die_reader *die_reader, const struct entry *entry)
{
    uint64_t here = (uint64_t)(die_reader->reader.at - die_reader->unit_start);
    if (entry->sibling <= here || entry->sibling - here > reader_left(&die_reader->reader))
        return false;
    read_bytes(&die_reader->reader, entry->sibling - here);
    return true;
}

enum fault die_reader_attributes(struct die_reader *die_reader, struct die die,
                                 struct attributes *ret)
{
    struct reader reader = unit_reader(die.unit, die.at);
    struct abbreviation *abbreviation = NULL;
    bool is_here = die.unit == die_reader->die_unit;
    enum fault fault =
        is_here ? prepare(die_reader, read_varint(&reader), &abbreviation) : FAULT_NONE;
    if (fault)
        return fault;
    if (!abbreviation || abbreviation->has_indirect_form)
        return attributes_read(die, ret) ? FAULT_NONE : FAULT_CORRUPT;
    if (abbreviation->first_field == NOT_COMPILED)
        fault = compile_fields(die_reader, abbreviation);
    if (fault)
        return fault;
    ret->unit = die.unit;
    ret->present = 0;
    ret->tag = (uint32_t)abbreviation->tag;
    for (const struct field *field = &die_reader->fields.items[abbreviation->first_field];;
         field++) {
        read_bytes(&reader, field->skip);
        if (!field->form)
            return reader.failed ? FAULT_CORRUPT : FAULT_NONE;
        ret->of[field->which] = (struct attribute_value){field->constant ?: reader.at, field->form};
        ret->present |= 1U << field->which;
        if (field->is_variable)
            form_read(&reader, field->form, die_reader->encoding);
    }
}
