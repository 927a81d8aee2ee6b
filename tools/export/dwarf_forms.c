#include "tools/export/dwarf_forms.h"

#include <dwarf.h>

enum { AT_GNU_DISCRIMINATOR = 0x2136 };

struct attribute {
    uint16_t name;
    uint8_t form;
    uint8_t with, without; /* the flags that it needs, and those that rule it out */
};

// clang-format off
#define CODE_ATTRIBUTES \
    {DW_AT_abstract_origin, DW_FORM_ref4, 0, 0}, {DW_AT_ranges, DW_FORM_sec_offset, HAS_RANGES, 0}, \
    {DW_AT_low_pc, DW_FORM_addr, 0, HAS_RANGES}, {DW_AT_high_pc, DW_FORM_udata, 0, HAS_RANGES}

static const struct {
    uint16_t tag;
    struct attribute attributes[9];
} kinds[DIE_KINDS] = {
    [DIE_UNIT] = {DW_TAG_compile_unit, {
        {DW_AT_language, DW_FORM_data1, 0, 0}, {DW_AT_ranges, DW_FORM_sec_offset, 0, 0},
        {DW_AT_stmt_list, DW_FORM_sec_offset, 0, 0}, {DW_AT_low_pc, DW_FORM_addr, 0, 0},
        {DW_AT_producer, DW_FORM_strp, 0, 0}, {DW_AT_name, DW_FORM_strp, 0, 0}}},
    [DIE_NAMESPACE] = {DW_TAG_namespace, {{DW_AT_name, DW_FORM_strp, 0, 0}}},
    [DIE_ORIGIN] = {DW_TAG_subprogram, {
        {DW_AT_name, DW_FORM_strp, HAS_NAME, 0}, {DW_AT_linkage_name, DW_FORM_strp, HAS_NAME, 0},
        {DW_AT_decl_file, DW_FORM_udata, HAS_FILE, 0}, {DW_AT_decl_line, DW_FORM_udata, HAS_LINE, 0},
        {DW_AT_inline, DW_FORM_implicit_const, 0, 0}}},
    [DIE_FUNCTION] = {DW_TAG_subprogram, {CODE_ATTRIBUTES}},
    [DIE_CALL] = {DW_TAG_inlined_subroutine, {CODE_ATTRIBUTES,
        {DW_AT_call_file, DW_FORM_udata, HAS_FILE, 0}, {DW_AT_call_line, DW_FORM_udata, 0, 0},
        {DW_AT_call_column, DW_FORM_udata, 0, 0},
        {AT_GNU_DISCRIMINATOR, DW_FORM_udata, HAS_DISCRIMINATOR, 0}}},
};
// clang-format on

static void put_abbreviation(struct buffer *out, enum die_kind kind, unsigned flags)
{
    put_varint(out, die_code(kind, flags));
    put_varint(out, kinds[kind].tag);
    put_u8(out, flags & HAS_CHILDREN);
    for (const struct attribute *attribute = kinds[kind].attributes; attribute->name; attribute++) {
        if ((flags & attribute->with) != attribute->with || flags & attribute->without)
            continue;
        put_varint(out, attribute->name);
        put_varint(out, attribute->form);
        if (attribute->form == DW_FORM_implicit_const)
            put_varint(out, DW_INL_inlined);
    }
    put_bytes(out, "\0", 2);
}

void put_abbreviations(struct buffer *out)
{
    for (enum die_kind kind = 0; kind < DIE_KINDS; kind++)
        for (unsigned flags = 0; flags < DIE_FLAG_SETS; flags++)
            put_abbreviation(out, kind, flags);
    put_u8(out, 0);
}
