#include "ingest/dwarf/attributes.h"

#include "ingest/elf/file.h"

enum { GNU_DISCRIMINATOR = 0x2136 }; /* not in every dwarf.h */

enum attribute attribute_classify(uint64_t code)
{
    static const uint8_t standard[] = {
        [DW_AT_name] = AT_NAME,
        [DW_AT_linkage_name] = AT_LINKAGE_NAME,
        [DW_AT_abstract_origin] = AT_ORIGIN,
        [DW_AT_specification] = AT_SPECIFICATION,
        [DW_AT_decl_file] = AT_DECL_FILE,
        [DW_AT_decl_line] = AT_DECL_LINE,
        [DW_AT_low_pc] = AT_LOW_PC,
        [DW_AT_high_pc] = AT_HIGH_PC,
        [DW_AT_ranges] = AT_RANGES,
        [DW_AT_entry_pc] = AT_ENTRY_PC,
        [DW_AT_call_file] = AT_CALL_FILE,
        [DW_AT_call_line] = AT_CALL_LINE,
        [DW_AT_call_column] = AT_CALL_COLUMN,
        [DW_AT_language] = AT_LANGUAGE,
        [DW_AT_stmt_list] = AT_STMT_LIST,
        [DW_AT_comp_dir] = AT_COMP_DIR,
        [DW_AT_addr_base] = AT_ADDR_BASE,
        [DW_AT_rnglists_base] = AT_RNGLISTS_BASE,
        [DW_AT_str_offsets_base] = AT_STR_OFFSETS_BASE,
        [DW_AT_dwo_name] = AT_DWO_NAME,
    };
    switch (code) {
    case DW_AT_MIPS_linkage_name:
        return AT_LINKAGE_NAME;
    case GNU_DISCRIMINATOR:
        return AT_DISCRIMINATOR;
    case DW_AT_GNU_addr_base:
        return AT_ADDR_BASE;
    case DW_AT_GNU_ranges_base:
        return AT_GNU_RANGES_BASE;
    case DW_AT_GNU_dwo_name:
        return AT_DWO_NAME;
    case DW_AT_GNU_dwo_id:
        return AT_DWO_ID;
    default:
        return code < sizeof(standard) ? standard[code] : AT_OTHER;
    }
}

bool attributes_read(struct die die, struct attributes *ret)
{
    struct reader values = unit_reader(die.unit, die.at);
    struct reader forms = unit_abbreviation(die.unit, read_varint(&values));
    ret->unit = die.unit;
    ret->present = 0;
    ret->tag = (uint32_t)read_varint(&forms);
    read_u8(&forms); /* whether it has children */
    for (size_t count = 0; count <= DIE_MAX_ATTRIBUTES; count++) {
        uint64_t name = read_varint(&forms), form = read_varint(&forms);
        if (!name && !form)
            return !forms.failed && !values.failed;
        struct attribute_value value = {forms.at, DW_FORM_implicit_const};
        if (form == DW_FORM_implicit_const) {
            read_varint(&forms);
        } else {
            if (form == DW_FORM_indirect)
                form = read_varint(&values);
            if (form == DW_FORM_indirect || form == DW_FORM_implicit_const)
                return false;
            value = (struct attribute_value){values.at, (uint16_t)form};
            form_read(&values, form, die.unit->header.encoding);
        }
        enum attribute which = attribute_classify(name);
        ret->of[which] = value;
        ret->present |= 1U << which;
    }
    return false;
}

uint64_t attribute_raw(const struct attributes *attributes, enum attribute which)
{
    const struct attribute_value *value = attribute_get(attributes, which);
    if (!value)
        return 0;
    const struct die_unit *unit = attributes->unit;
    if (value->form == DW_FORM_implicit_const) {
        struct bytes table = unit->handle->bytes.of[DEBUG_ABBREV];
        struct reader reader = reader_at(table, (uint64_t)(value->at - table.data), false);
        return read_signed_varint(&reader);
    }
    struct reader reader = unit_reader(unit, value->at);
    return form_read(&reader, value->form, unit->header.encoding);
}

/* 0 if it is absent. */
static unsigned form_of(const struct attributes *attributes, enum attribute which)
{
    return attribute_get(attributes, which) ? attributes->of[which].form : 0;
}

uint64_t attribute_number(const struct attributes *attributes, enum attribute which)
{
    switch (form_of(attributes, which)) {
    case DW_FORM_data1:
    case DW_FORM_data2:
    case DW_FORM_data4:
    case DW_FORM_data8:
    case DW_FORM_sdata:
    case DW_FORM_udata:
    case DW_FORM_implicit_const:
        return attribute_raw(attributes, which);
    default:
        return 0;
    }
}

/* A split unit names no base. Its offsets start its section, in DWARF 5 after a header. In a large
 * package that header may be of 64 bits though the unit is not. */
static void find_string_base(struct die_unit *unit)
{
    struct attributes attributes;
    unit->string_offset_size = unit->header.encoding.offset_size;
    if (attributes_read(unit_first_die(unit), &attributes) &&
        attribute_get(&attributes, AT_STR_OFFSETS_BASE)) {
        unit->string_base = attribute_raw(&attributes, AT_STR_OFFSETS_BASE);
        return;
    }
    const struct debug_bytes *bytes = &unit->handle->bytes;
    struct reader header = reader_at(bytes->of[DEBUG_STR_OFFSETS], 0, bytes->big_endian);
    bool is_64_bit = read_uint(&header, 4) == UINT32_MAX;
    read_bytes(&header, is_64_bit ? 8 : 0);
    if (unit->header.encoding.version < 5 || read_uint(&header, 2) != 5)
        return;
    unit->string_offset_size = is_64_bit ? 8 : 4;
    unit->string_base = is_64_bit ? 16 : 8;
}

static const char *indexed_string(struct die_unit *unit, uint64_t index)
{
    if (!unit->string_offset_size)
        find_string_base(unit);
    const struct debug_bytes *bytes = &unit->handle->bytes;
    size_t size = unit->string_offset_size;
    struct reader offsets =
        reader_at(bytes->of[DEBUG_STR_OFFSETS], unit->string_base, bytes->big_endian);
    read_bytes(&offsets, MIN(index, UINT32_MAX) * size);
    uint64_t offset = read_uint(&offsets, size);
    return offsets.failed ? NULL : string_table_get(bytes->of[DEBUG_STR], offset);
}

static const char *string_in(const struct handle *handle, enum debug_section section,
                             uint64_t offset)
{
    return handle ? string_table_get(handle->bytes.of[section], offset) : NULL;
}

static const char *find_string(const struct attributes *attributes, enum attribute which)
{
    const struct handle *handle = attributes->unit->handle;
    switch (form_of(attributes, which)) {
    case DW_FORM_string:
        return (const char *)attributes->of[which].at;
    case DW_FORM_strp:
        return string_in(handle, DEBUG_STR, attribute_raw(attributes, which));
    case DW_FORM_line_strp:
        return string_in(handle, DEBUG_LINE_STR, attribute_raw(attributes, which));
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        return string_in(handle->shared, DEBUG_STR, attribute_raw(attributes, which));
    case DW_FORM_strx:
    case DW_FORM_strx1:
    case DW_FORM_strx2:
    case DW_FORM_strx3:
    case DW_FORM_strx4:
    case DW_FORM_GNU_str_index:
        return indexed_string(attributes->unit, attribute_raw(attributes, which));
    default:
        return NULL;
    }
}

const char *attribute_string(const struct attributes *attributes, enum attribute which)
{
    const char *text = find_string(attributes, which);
    return text && *text ? text : NULL;
}

bool attribute_follow(const struct attributes *attributes, enum attribute which, struct die *ret)
{
    struct die_unit *unit = attributes->unit;
    switch (form_of(attributes, which)) {
    case DW_FORM_ref1:
    case DW_FORM_ref2:
    case DW_FORM_ref4:
    case DW_FORM_ref8:
    case DW_FORM_ref_udata:
        return unit_find_die(unit, attribute_raw(attributes, which), ret);
    case DW_FORM_ref_addr:
        return handle_find_die(unit->handle, attribute_raw(attributes, which), ret);
    case DW_FORM_ref_sup4:
    case DW_FORM_ref_sup8:
    case DW_FORM_GNU_ref_alt:
        return handle_find_die(unit->handle->shared, attribute_raw(attributes, which), ret);
    default:
        return false;
    }
}
