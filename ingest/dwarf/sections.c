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

/* An object file has a .debug_info of its own for each type unit. */
static bool holds_only_types(const struct elf_file *file, const struct elf_section *section,
                             bool *ret, struct error *error)
{
    struct section_data data;
    *ret = false;
    if (file->header.e_type != ET_REL)
        return true;
    if (!section_load(file, section, &data, error))
        return false;
    struct unit_header header;
    *ret = unit_header_read(data.bytes, 0, file->big_endian, &header) &&
           header.end == data.bytes.size &&
           (header.type == DW_UT_type || header.type == DW_UT_split_type);
    section_data_clear(&data);
    return true;
}

static bool note_section(struct debug_sections *sections, enum debug_section which,
                         struct error *error)
{
    const struct elf_file *file = sections->file;
    const struct elf_section *found = NULL;
    for (size_t i = 1; i < file->sections.count; i++) {
        const struct elf_section *section = &file->sections.items[i];
        if (!has_name(section, which, sections->split) || !elf_section_size(file, section))
            continue;
        bool is_better = !found;
        if (found && which == DEBUG_INFO && !holds_only_types(file, found, &is_better, error))
            return false;
        if (is_better)
            found = section;
    }
    sections->found[which] = found;
    return true;
}

bool debug_sections_find(struct debug_sections *sections, struct error *error)
{
    for (enum debug_section which = 0; sections->file && which < DEBUG_SECTION_COUNT; which++) {
        sections->bytes.big_endian = sections->file->big_endian;
        if (!note_section(sections, which, error))
            return false;
    }
    return true;
}

bool debug_section_load(struct debug_sections *sections, enum debug_section which,
                        struct error *error)
{
    const struct elf_section *section = sections->found[which];
    if (!section_load(sections->file, section, &sections->data[which], error))
        return false;
    struct bytes bytes = sections->data[which].bytes;
    if (!elf_relocate(sections->file, section, bytes, error))
        return false;
    if (!elf_file_check(sections->file, error))
        return false;
    if (which == DEBUG_ABBREV && !sections->split)
        sections->has_links = abbreviations_have(bytes, ABBREVIATION_LINKS);
    bool is_text = which == DEBUG_STR || which == DEBUG_LINE_STR;
    sections->bytes.of[which] = is_text ? string_table_trim(bytes) : bytes;
    return true;
}

bool debug_sections_load(struct debug_sections *sections, struct error *error)
{
    if (!debug_sections_find(sections, error))
        return false;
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
