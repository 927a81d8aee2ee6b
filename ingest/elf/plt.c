#include "ingest/elf/plt.h"

#include <stdio.h>

#include "ingest/elf/dynamic.h"
#include "ingest/elf/stubs.h"

enum { TOC_BIAS = 0x8000, TOC_REACH = 0x10000, BSS_STUB_SIZE = 8 };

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
    size_t length = strnlen(name, TEXT_MAX_SIZE - 4);
    const char *version = memchr(name, '@', length);
    char *full;
    if (asprintf(&full, "%.*s@plt", (int)(version ? (size_t)(version - name) : length), name) < 0)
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

/* A large table may have several bases. Only a dynamic ELFv2 file says whether it does. */
static uint64_t find_toc(const struct elf_file *file)
{
    const struct elf_section *got = elf_section_named(file, ".got");
    bool has_one_base = (file->header.e_flags & EF_PPC64_ABI) == 2 &&
                        elf_dynamic_value(file, DT_PLTGOT) &&
                        !(elf_dynamic_value(file, DT_PPC64_OPT) & PPC64_OPT_MULTI_TOC);
    return got && (has_one_base || got->header.sh_size <= TOC_REACH)
               ? got->header.sh_addr + TOC_BIAS
               : 0;
}

static uint64_t find_got(const struct elf_file *file)
{
    if (file->header.e_machine == EM_PPC64)
        return find_toc(file);
    return elf_dynamic_value(file, DT_PLTGOT);
}

/* PowerPC's linkers name their stubs "00000017.plt_call.puts" or "__plt_puts". Gives the callee,
 * or NULL for any other symbol. */
static const char *callee_of_linker_stub(const struct symbol *symbol)
{
    static const char *const marks[] = {".plt_call.", ".plt_call32.", ".plt_pic32.", "__plt_pcrel_",
                                        "__plt_"};
    for (size_t i = 0; symbol->binding == BINDING_LOCAL && i < COUNT_OF(marks); i++) {
        const char *mark = strstr(symbol->name, marks[i]);
        if (mark && (*mark == '.' || mark == symbol->name))
            return mark + strlen(marks[i]);
    }
    return NULL;
}

/* A tail call under -fno-plt looks just like a stub. */
static bool is_in_function(const struct symbol_table *table, uint64_t address)
{
    const struct span *span = spans_find(&table->map, address);
    const struct symbol *symbol = span ? &table->list.items[span->owner] : NULL;
    return symbol && symbol->size && !callee_of_linker_stub(symbol);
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
        if (!slot || (style->in_text && is_in_function(search->table, code.address)))
            continue;
        const char *name = name_of_slot(search, slot);
        if (*name && !add_stub(search, name, code.address, size, elf_section_end(section)))
            return false;
    }
    return true;
}

/* In 32-bit PowerPC's old ABI the dynamic linker writes each stub, at its relocation's address. */
static bool name_unwritten_stubs(struct search *search, const struct elf_section *section)
{
    for (size_t i = 0; i < search->slots.count; i++) {
        const struct dynamic_slot *slot = &search->slots.items[i];
        bool is_inside = slot->address - section->header.sh_addr < section->header.sh_size;
        const char *name = is_inside ? name_of_slot(search, slot) : "";
        if (*name &&
            !add_stub(search, name, slot->address, BSS_STUB_SIZE, elf_section_end(section)))
            return false;
    }
    return true;
}

static bool scan_sections(struct search *search, const struct stub_style *style)
{
    const struct elf_file *file = search->file;
    uint64_t got = find_got(file);
    size_t bytes_left = file->size;
    const struct elf_section *unwritten = NULL;
    for (size_t i = 1; search->slots.count && i < file->sections.count; i++) {
        const struct elf_section *section = &file->sections.items[i];
        bool is_plt = !strncmp(section->name, ".plt", 4) || !strcmp(section->name, ".iplt");
        if (is_plt && elf_section_is_code(section) && section->header.sh_type == SHT_NOBITS)
            unwritten = section;
        if (!elf_section_is_code(section) || (!is_plt && !style->in_text) ||
            section->header.sh_size > bytes_left)
            continue;
        bytes_left -= section->header.sh_size;
        if (!scan_section(search, section, style, got))
            return false;
    }
    return !unwritten || file->header.e_machine != EM_PPC ||
           name_unwritten_stubs(search, unwritten);
}

/* For the stubs that could not be decoded. */
static bool rename_linker_stubs(struct search *search)
{
    for (size_t i = 0; i < search->table->map.count; i++) {
        const struct span *span = &search->table->map.items[i];
        const struct symbol *symbol = &search->table->list.items[span->owner];
        const char *callee = callee_of_linker_stub(symbol);
        if (callee && symbol->address == span->start &&
            !spans_find(&search->stubs.map, span->start) &&
            !add_stub(search, callee, span->start, span->end - span->start, symbol->limit))
            return false;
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
