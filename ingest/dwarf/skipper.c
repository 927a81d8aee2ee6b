#include "ingest/dwarf/skipper.h"

/* Real abbreviations number a few thousand. */
enum { MAX_CODE = 1 << 20 };

void skipper_start(struct skipper *skipper, const struct handle *handle,
                   const struct unit_header *header, const Dwarf_Die *unit_die)
{
    struct bytes info = {handle->bytes.of[DEBUG_INFO].data, header->end};
    skipper->reader = reader_at(info, header->first_die, handle->bytes.big_endian);
    skipper->encoding = header->encoding;
    skipper->unit_start = info.data + header->start;
    skipper->unit_die = *unit_die;
    skipper->unit++;
    skipper->moves.count = 0;
}

void skipper_clear(struct skipper *skipper)
{
    free(skipper->abbreviations.items);
    free(skipper->moves.items);
}

static enum fault compile_moves(struct skipper *skipper, struct abbreviation *abbreviation)
{
    struct move move = {0};
    unsigned name, form;
    for (size_t i = 0; !dwarf_getabbrevattr(abbreviation->libdw, i, &name, &form, NULL); i++) {
        if (i == DIE_MAX_ATTRIBUTES || !form || form > UINT16_MAX)
            return FAULT_CORRUPT;
        abbreviation->has_code |= name == DW_AT_low_pc || name == DW_AT_ranges;
        int size = form_size(form, skipper->encoding);
        move.is_sibling =
            name == DW_AT_sibling && form >= DW_FORM_ref1 && form <= DW_FORM_ref_udata;
        if (size != FORM_VARIABLE && !move.is_sibling) {
            move.skip += (uint32_t)size;
            continue;
        }
        move.form = (uint16_t)form;
        move.is_location = abbreviation->tag == DW_TAG_variable && name == DW_AT_location &&
                           (form == DW_FORM_exprloc || form == DW_FORM_block1);
        if (!vec_push(&skipper->moves, move))
            return FAULT_NOMEM;
        move = (struct move){0};
    }
    return vec_push(&skipper->moves, move) ? FAULT_NONE : FAULT_NOMEM;
}

static enum fault compile(struct skipper *skipper, uint64_t code, const uint8_t *start)
{
    Dwarf_Die die = {.addr = (void *)start, .cu = skipper->unit_die.cu};
    int tag = code < MAX_CODE ? dwarf_tag(&die) : DW_TAG_invalid;
    if (tag == DW_TAG_invalid)
        return FAULT_CORRUPT;
    while (skipper->abbreviations.count <= code)
        if (!vec_push(&skipper->abbreviations, (struct abbreviation){0}))
            return FAULT_NOMEM;
    struct abbreviation *abbreviation = &skipper->abbreviations.items[code];
    *abbreviation =
        (struct abbreviation){die.abbrev, skipper->unit, (uint32_t)skipper->moves.count, tag,
                              .has_children = dwarf_abbrevhaschildren(die.abbrev) > 0};
    return compile_moves(skipper, abbreviation);
}

enum fault skipper_next(struct skipper *skipper, struct entry *ret)
{
    struct reader *reader = &skipper->reader;
    *ret = (struct entry){.start = reader->at};
    uint64_t code = read_varint(reader);
    if (!code)
        return reader->failed ? FAULT_CORRUPT : FAULT_NONE;
    if (code >= skipper->abbreviations.count ||
        skipper->abbreviations.items[code].unit != skipper->unit) {
        enum fault fault = compile(skipper, code, ret->start);
        if (fault)
            return fault;
    }
    ret->abbreviation = &skipper->abbreviations.items[code];
    for (const struct move *move = &skipper->moves.items[ret->abbreviation->first_move];; move++) {
        read_bytes(reader, move->skip);
        if (!move->form)
            return reader->failed ? FAULT_CORRUPT : FAULT_NONE;
        if (move->is_location)
            ret->location = reader->at;
        uint64_t value = move->form == DW_FORM_ref4
                             ? read_uint(reader, 4)
                             : form_read(reader, move->form, skipper->encoding);
        if (move->is_sibling)
            ret->sibling = value;
    }
}

bool skipper_jump(struct skipper *skipper, const struct entry *entry)
{
    uint64_t here = (uint64_t)(skipper->reader.at - skipper->unit_start);
    if (entry->sibling <= here || entry->sibling - here > reader_left(&skipper->reader))
        return false;
    read_bytes(&skipper->reader, entry->sibling - here);
    return true;
}
