#include "ingest/dwarf/attributes.h"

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

/* To find how long such a value is, libdw reads its first byte without checking that it is there.
 */
static bool starts_outside(const Dwarf_Attribute *attribute)
{
    return form_size(attribute->form, (struct encoding){5, 8, 4}) == FORM_VARIABLE &&
           (const void *)attribute->valp >=
               handle_section_end(dwarf_cu_getdwarf(attribute->cu), DEBUG_INFO);
}

static int keep_attribute(Dwarf_Attribute *attribute, void *context)
{
    struct attributes *attributes = context;
    enum attribute which = attribute_classify(attribute->code);
    attributes->of[which] = *attribute;
    attributes->present |= 1U << which;
    bool is_bad = ++attributes->count > DIE_MAX_ATTRIBUTES || starts_outside(attribute);
    return is_bad ? DWARF_CB_ABORT : DWARF_CB_OK;
}

bool attributes_read(Dwarf_Die *die, struct attributes *ret)
{
    ret->present = ret->count = 0;
    return dwarf_getattrs(die, keep_attribute, ret, 0) == 1;
}

uint64_t attribute_number(struct attributes *attributes, enum attribute which)
{
    Dwarf_Word number;
    return dwarf_formudata(attribute_get(attributes, which), &number) ? 0 : number;
}

static bool is_indexed(unsigned form)
{
    return form == DW_FORM_strx || form == DW_FORM_GNU_str_index ||
           (form >= DW_FORM_strx1 && form <= DW_FORM_strx4);
}

const char *attribute_string(struct attributes *attributes, enum attribute which)
{
    Dwarf_Attribute *attribute = attribute_get(attributes, which);
    const char *text = dwarf_formstring(attribute);
    /* libdw lets an indexed string start at the very end of its section. */
    if (text && is_indexed(attribute->form) &&
        text == handle_section_end(dwarf_cu_getdwarf(attribute->cu), DEBUG_STR))
        return NULL;
    return text && *text ? text : NULL;
}

uint64_t attribute_raw(struct attributes *attributes, enum attribute which,
                       const struct handle *handle)
{
    const Dwarf_Attribute *attribute = attribute_get(attributes, which);
    struct encoding encoding = {.version = 5};
    Dwarf_Die unit;
    if (!attribute || !dwarf_cu_die(attribute->cu, &unit, NULL, NULL, &encoding.address_size,
                                    &encoding.offset_size, NULL, NULL))
        return 0;
    struct bytes info = handle->bytes.of[DEBUG_INFO];
    struct reader reader = reader_at(info, (uintptr_t)attribute->valp - (uintptr_t)info.data,
                                     handle->bytes.big_endian);
    return form_read(&reader, attribute->form, encoding);
}
