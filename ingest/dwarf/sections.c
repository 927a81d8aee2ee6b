#include "ingest/dwarf/sections.h"

#include <dwarf.h>

#include "ingest/dwarf/units.h"
#include "ingest/elf/relocate.h"

const char *debug_section_name(enum debug_section which)
{
    static const char *const names[DEBUG_SECTION_COUNT] = {
        "info",   "str",  "line",        "rnglists", "ranges",
        "abbrev", "addr", "str_offsets", "line_str", "cu_index"};
    return names[which];
}

static bool has_name(const struct elf_section *section, enum debug_section which, bool split)
{
    const char *name = section->name, *wanted = debug_section_name(which);
    if (name[0] != '.')
        return false;
    name += name[1] == 'z' ? 2 : 1;
    if (strncmp(name, "debug_", 6) != 0 || strncmp(name + 6, wanted, strlen(wanted)) != 0)
        return false;
    return !strcmp(name + 6 + strlen(wanted), split && which != DEBUG_CU_INDEX ? ".dwo" : "");
}

static bool holds_only_types(struct bytes info, bool big_endian)
{
    struct unit_header header;
    return unit_header_read(info, 0, big_endian, &header) && header.end == info.size &&
           (header.type == DW_UT_type || header.type == DW_UT_split_type);
}

bool debug_section_load(struct debug_sections *sections, enum debug_section which,
                        struct error *error)
{
    const struct elf_file *file = sections->file;
    struct section_data *data = &sections->data[which];
    for (size_t i = 1; file && i < file->sections.count; i++) {
        const struct elf_section *section = &file->sections.items[i];
        if (!has_name(section, which, sections->split) || !elf_section_bytes(file, section).size)
            continue;
        if (!section_load(file, section, data, error))
            return false;
        /* An object file has a .debug_info of its own for each type unit. */
        if (which != DEBUG_INFO || !holds_only_types(data->bytes, file->big_endian)) {
            if (!elf_relocate(file, section, data->bytes, error))
                return false;
            break;
        }
        section_data_clear(data);
    }
    bool is_text = which == DEBUG_STR || which == DEBUG_LINE_STR;
    sections->bytes.of[which] = is_text ? string_table_trim(data->bytes) : data->bytes;
    if (which == DEBUG_INFO)
        sections->bytes.big_endian = file && file->big_endian;
    return true;
}

bool debug_sections_load(struct debug_sections *sections, struct error *error)
{
    for (enum debug_section which = 0; which < DEBUG_SECTION_COUNT; which++)
        if (!debug_section_load(sections, which, error))
            return false;
    return true;
}

void debug_sections_clear(struct debug_sections *sections)
{
    for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++)
        section_data_clear(&sections->data[i]);
    sections->bytes = (struct debug_bytes){0};
}
