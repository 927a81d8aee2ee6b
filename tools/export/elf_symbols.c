#include "tools/export/elf_symbols.h"

struct table {
    struct elf_output *output;
    Elf_Data *symbols,
        *sections; /* the second only if there are too many for a symbol's own field */
    size_t count;
    size_t names_before; /* the bytes of those of the earlier slices */
};

/* A label at the end of a section marks that end, and is not the start of the next one's code. */
static const struct loaded_section *section_of(const struct elf_output *output,
                                               const struct swept_symbol *symbol, uint64_t reach)
{
    size_t count = vec_count_up_to(&output->loaded, symbol->address);
    const struct loaded_section *at =
        count ? &output->loaded.items[count - 1] : output->loaded.items;
    if (symbol->kind == SYMBOL_DATA || count < 2)
        return at;
    bool is_marker =
        symbol->kind == SYMBOL_LABEL && !symbol->size && !reach && at[-1].end == symbol->address;
    return at[-1].is_code && (is_marker || !at->is_code) ? at - 1 : at;
}

/* Readers let a symbol without a size reach to the next one. It gets a size if its code ends
 * sooner. */
static uint64_t size_of(const struct slice *slice, size_t number)
{
    const struct swept_symbol *symbol = &slice->symbols.symbols.items[number];
    uint64_t reach = slice->uses[number].reach;
    if (symbol->size || !reach)
        return symbol->size;
    size_t next = vec_count_up_to(&slice->symbols.symbols, symbol->address);
    bool meets_next =
        next < slice->symbols.symbols.count && slice->symbols.symbols.items[next].address <= reach;
    return meets_next ? 0 : reach - symbol->address;
}

static void add_symbol(struct table *table, const struct slice *slice, size_t number,
                       bool is_raised)
{
    static const uint8_t types[] = {STT_FUNC, STT_FUNC, STT_NOTYPE, STT_OBJECT},
                         bindings[] = {STB_GLOBAL, STB_WEAK, STB_LOCAL, STB_GLOBAL};
    struct elf_output *output = table->output;
    const struct swept_symbol *in = &slice->symbols.symbols.items[number];
    const struct loaded_section *section = section_of(output, in, slice->uses[number].reach);
    bool is_far = section && section->number >= SHN_LORESERVE;
    GElf_Sym out = {(GElf_Word)(table->names_before + in->name),
                    (uint8_t)GELF_ST_INFO(bindings[in->binding & 3], types[in->kind & 3]),
                    STV_DEFAULT,
                    !section ? SHN_ABS
                    : is_far ? SHN_XINDEX
                             : (GElf_Section)section->number,
                    in->address -
                        (section && output->target->type == ET_REL ? section->address : 0),
                    size_of(slice, number)};
    if (is_raised)
        out = (GElf_Sym){out.st_name,  GELF_ST_INFO(STB_WEAK, STT_FUNC),
                         STV_HIDDEN,   out.st_shndx,
                         out.st_value, out.st_size};
    if (output->target->address_size == 4)
        out.st_value = (uint32_t)out.st_value;
    output->failed |= !gelf_update_symshndx(table->symbols, table->sections, (int)table->count++,
                                            &out, is_far ? (GElf_Word)section->number : 0);
}

/* Those of one address. LLVM shows the last, whatever the DWARF says, so that is the one that the
 * archive shows. To follow a global one, a local one becomes weak and hidden. */
static void add_aliases(struct table *table, const struct slice *slice, size_t first, size_t next,
                        bool are_local)
{
    const struct swept_symbol *symbols = slice->symbols.symbols.items;
    bool has_global = false;
    for (size_t i = first; i < next; i++)
        has_global |= symbols[i].binding != BINDING_LOCAL;
    for (int is_shown = 0; is_shown < 2; is_shown++) {
        for (size_t i = next; i-- > first;) {
            bool is_local = symbols[i].binding == BINDING_LOCAL;
            bool is_raised =
                is_shown && is_local && has_global && symbols[i].kind == SYMBOL_FUNCTION;
            if ((slice->uses[i].reach > 0) == is_shown && (is_local && !is_raised) == are_local)
                add_symbol(table, slice, i, is_raised);
        }
    }
}

static void add_symbols(struct table *table, const struct slice *slice, bool are_local)
{
    const struct swept_symbol *symbols = slice->symbols.symbols.items;
    for (size_t first = 0, next = 0; first < slice->symbols.symbols.count; first = next) {
        while (next < slice->symbols.symbols.count &&
               symbols[next].address == symbols[first].address)
            next++;
        add_aliases(table, slice, first, next, are_local);
    }
}

/* Gives the number of the first that is not local. */
static size_t fill_table(struct table *table, const struct slices *slices)
{
    size_t first_global = 0;
    for (int are_local = 1; are_local >= 0; are_local--) {
        first_global = table->count;
        table->names_before = 1;
        for (size_t i = 0; i < slices->all.count; i++) {
            add_symbols(table, &slices->all.items[i], are_local);
            table->names_before += slices->all.items[i].symbols.names.size;
        }
    }
    return first_global;
}

void add_symbol_table(struct elf_output *output, const struct slices *slices, void **ret)
{
    Elf_Scn *names = elf_output_section(output, ".strtab",
                                        (GElf_Shdr){.sh_type = SHT_STRTAB, .sh_addralign = 1});
    elf_output_append(output, names, (struct bytes){(const uint8_t *)"", 1}, ELF_T_BYTE);
    size_t count = 1, names_size = 1;
    for (size_t i = 0; i < slices->all.count; i++) {
        const struct symbol_sweep *sweep = &slices->all.items[i].symbols;
        elf_output_append(output, names, buffer_bytes(&sweep->names), ELF_T_BYTE);
        count += sweep->symbols.count;
        names_size += sweep->names.size;
    }
    size_t entry_size = output->target->address_size == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
    uint8_t *memory = *ret = count < INT32_MAX && names_size < UINT32_MAX
                                 ? calloc(count, entry_size + sizeof(Elf32_Word))
                                 : NULL;
    if ((output->failed |= !memory))
        return;
    GElf_Shdr header = {.sh_type = SHT_SYMTAB,
                        .sh_link = (GElf_Word)elf_ndxscn(names),
                        .sh_addralign = output->target->address_size,
                        .sh_entsize = entry_size};
    Elf_Scn *symbols = elf_output_section(output, ".symtab", header);
    struct table table = {
        output,
        elf_output_append(output, symbols, (struct bytes){memory, count * entry_size}, ELF_T_SYM),
        .count = 1};
    if (symbols && elf_ndxscn(symbols) >= SHN_LORESERVE) {
        GElf_Shdr more = {.sh_type = SHT_SYMTAB_SHNDX,
                          .sh_link = (GElf_Word)elf_ndxscn(symbols),
                          .sh_addralign = 4,
                          .sh_entsize = 4};
        table.sections = elf_output_append(
            output, elf_output_section(output, ".symtab_shndx", more),
            (struct bytes){memory + count * entry_size, count * sizeof(Elf32_Word)}, ELF_T_WORD);
    }
    if ((output->failed = output->failed || !gelf_getshdr(symbols, &header)))
        return;
    header.sh_info = (GElf_Word)fill_table(&table, slices);
    output->failed |= !gelf_update_shdr(symbols, &header);
}
