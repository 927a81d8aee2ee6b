#include "ingest/elf/plt.h"

#include <stdio.h>

#include "ingest/elf/dynamic.h"
#include "ingest/elf/stubs.h"

enum { TOC_BIAS = 0x8000, TOC_REACH = 0x10000 };

struct search {
    const struct symbol_table *table;
    const struct elf_file *file;
    struct elf_symbols imports;
    dynamic_slots slots;
    struct symbol_table stubs;
};

static bool add_stub(struct search *search, const char *name, uint64_t address, uint64_t size,
                     uint64_t limit)
{
    char *full;
    if (asprintf(&full, "%.*s@plt", (int)MIN(strcspn(name, "@"), TEXT_MAX_SIZE - 4), name) < 0)
        return false;
    bool ok = symbols_add(&search->stubs,
                          (struct symbol){address, size, limit, full, .kind = SYMBOL_STUB});
    free(full);
    return ok;
}

/* A slot without a symbol holds an ifunc's resolver, whose best name is the function's. */
static const char *name_of_slot(const struct search *search, const struct dynamic_slot *slot)
{
    if (slot->symbol)
        return elf_symbol_at(&search->imports, slot->symbol).name;
    uint64_t resolver = slot->value & ~(uint64_t)(search->file->header.e_machine == EM_ARM ? 1 : 0);
    size_t count;
    const struct symbol *symbols = symbols_at(search->table, resolver, &count);
    for (size_t i = 0; i < count; i++)
        if (symbols[i].is_indirect)
            return symbols[i].name;
    return "";
}

static uint64_t find_got(const struct elf_file *file)
{
    const struct elf_section *got = elf_section_named(file, ".got");
    if (file->header.e_machine == EM_PPC64) /* a larger table may have several bases */
        return got && got->header.sh_size <= TOC_REACH ? got->header.sh_addr + TOC_BIAS : 0;
    return elf_dynamic_value(file, DT_PLTGOT);
}

static bool scan_section(struct search *search, const struct elf_section *section,
                         const struct stub_style *style, uint64_t got)
{
    struct bytes bytes = elf_section_bytes(search->file, section);
    uint64_t mask = search->file->address_size == 4 ? UINT32_MAX : UINT64_MAX;
    for (size_t at = 0, size; at < bytes.size; at += size ?: style->alignment) {
        struct stub_code code = {
            search->file, {bytes.data + at, bytes.size - at}, section->header.sh_addr + at, got};
        uint64_t address = 0;
        size = style->decode(&code, &address);
        const struct dynamic_slot *slot =
            size ? dynamic_slot_at(&search->slots, address & mask) : NULL;
        const char *name = slot ? name_of_slot(search, slot) : "";
        if (*name && !add_stub(search, name, code.address, size, elf_section_end(section)))
            return false;
    }
    return true;
}

static bool scan_sections(struct search *search, const struct stub_style *style)
{
    const struct elf_file *file = search->file;
    uint64_t got = find_got(file);
    size_t bytes_left = file->size;
    for (size_t i = 1; search->slots.count && i < file->sections.count; i++) {
        const struct elf_section *section = &file->sections.items[i];
        bool is_plt = !strncmp(section->name, ".plt", 4) || !strcmp(section->name, ".iplt");
        if (!elf_section_is_code(section) || (!is_plt && !style->in_text) ||
            section->header.sh_size > bytes_left)
            continue;
        bytes_left -= section->header.sh_size;
        if (!scan_section(search, section, style, got))
            return false;
    }
    return true;
}

/* PowerPC's linkers name their stubs "00000017.plt_call.puts" or "__plt_puts". */
static bool rename_linker_stubs(struct search *search)
{
    static const char *const marks[] = {".plt_call.", ".plt_call32.", ".plt_pic32.", "__plt_"};
    for (size_t i = 0; i < search->table->map.count; i++) {
        const struct span *span = &search->table->map.items[i];
        const struct symbol *symbol = &search->table->list.items[span->owner];
        for (size_t k = 0; symbol->binding == BINDING_LOCAL && k < COUNT_OF(marks); k++) {
            const char *mark = strstr(symbol->name, marks[k]);
            if (mark && (*mark == '.' || mark == symbol->name) && symbol->address == span->start &&
                !spans_find(&search->stubs.map, span->start) &&
                !add_stub(search, mark + strlen(marks[k]), span->start, span->end - span->start,
                          symbol->limit))
                return false;
        }
    }
    return true;
}

bool plt_add_symbols(struct symbol_table *table, const struct elf_file *image, struct error *error)
{
    const struct stub_style *style = image ? stub_style_of(image) : NULL;
    struct search search = {table, .file = image};
    if (!style)
        return true;
    if (!elf_symbols_open(image, elf_section_of_type(image, SHT_DYNSYM), &search.imports, error))
        return false;
    bool ok = dynamic_slots_read(image, true, &search.slots) && scan_sections(&search, style) &&
              (!style->in_text || (symbols_finish(&search.stubs) && rename_linker_stubs(&search)));
    for (size_t i = 0; ok && i < search.stubs.list.count; i++)
        ok = symbols_add(table, search.stubs.list.items[i]);
    ok = ok && (!search.stubs.list.count || symbols_finish(table));
    elf_symbols_close(&search.imports);
    free(search.slots.items);
    symbols_clear(&search.stubs);
    return ok || fail_nomem(error);
}
