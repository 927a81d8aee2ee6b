#include "ingest/elf/symbols.h"

#include "ingest/elf/layout.h"
#include "ingest/elf/open.h"
#include "ingest/elf/relocate.h"
#include "schema/base/sort.h"
#include "schema/base/words.h"

/* Names may share their ends, and each is copied. */
enum { NAMES_RATIO = 16, NAMES_SLACK = 16 << 20 };

/* In PowerPC's ELFv1 a function symbol is the address of a descriptor, which starts with that of
 * the code. */
struct descriptors {
    const struct elf_file *file;
    struct bytes bytes;
};

bool symbols_add(struct symbol_table *table, struct symbol symbol)
{
    struct bytes name = {(const uint8_t *)symbol.name, strnlen(symbol.name, TEXT_MAX_SIZE)};
    return table->list.count < UINT32_MAX && (symbol.name = arena_copy(&table->names, name)) &&
           vec_push(&table->list, symbol);
}

/* Mapping symbols ($a, $t.1, $xrv64i) mark a kind of instruction, and .L labels are the
 * assembler's own, as is "L0\1". */
static bool is_bookkeeping(const struct elf_symbol *symbol)
{
    const char *name = symbol->name;
    if (!name[0] || !strncmp(name, ".L", 2) || !strncmp(name, "L0\001", 3))
        return true;
    return name[0] == '$' && symbol->type == STT_NOTYPE && name[1] && strchr("adtx", name[1]) &&
           (!name[2] || name[2] == '.' || !strncmp(name + 1, "xrv", 3));
}

static bool follow_descriptor(const struct descriptors *descriptors, struct elf_symbol *symbol)
{
    struct reader reader =
        reader_at(descriptors->bytes, symbol->value - symbol->section->header.sh_addr,
                  descriptors->file->big_endian);
    symbol->value = read_uint(&reader, 8);
    for (size_t i = 1; !reader.failed && i < descriptors->file->sections.count; i++) {
        symbol->section = &descriptors->file->sections.items[i];
        if (elf_section_is_code(symbol->section) &&
            symbol->value - symbol->section->header.sh_addr < symbol->section->header.sh_size)
            return true;
    }
    return false;
}

/* False for what is neither code nor data. */
static bool convert(const struct elf_file *file, const struct descriptors *descriptors,
                    struct elf_symbol in, struct symbol *ret)
{
    bool is_function = in.type == STT_FUNC || in.type == STT_GNU_IFUNC;
    if ((!is_function && in.type != STT_OBJECT && in.type != STT_NOTYPE) || !in.section ||
        !(in.section->header.sh_flags & SHF_ALLOC) || is_bookkeeping(&in))
        return false;
    uint16_t machine = file->header.e_machine;
    bool is_label = in.type == STT_NOTYPE && elf_section_is_code(in.section);
    if (machine == EM_MIPS ? is_function || is_label : is_function && machine == EM_ARM)
        in.value &= ~(uint64_t)1; /* Thumb, microMIPS, MIPS16 */
    if (is_function && machine == EM_PPC64 && !strcmp(in.section->name, ".opd") &&
        !follow_descriptor(descriptors, &in))
        return false;

    *ret = (struct symbol){in.value,
                           in.size,
                           elf_section_end(in.section),
                           in.name,
                           .kind = SYMBOL_DATA,
                           .binding = BINDING_GLOBAL};
    if (in.binding == STB_LOCAL || in.binding == STB_WEAK)
        ret->binding = in.binding == STB_LOCAL ? BINDING_LOCAL : BINDING_WEAK;
    if (elf_section_is_code(in.section) && in.type != STT_OBJECT)
        ret->kind = is_function ? SYMBOL_FUNCTION : SYMBOL_LABEL;
    /* As an exported debug file lists them. */
    if (ret->kind == SYMBOL_FUNCTION &&
        take_suffix(&(struct bytes){(const uint8_t *)in.name, strnlen(in.name, TEXT_MAX_SIZE)},
                    "@plt"))
        ret->kind = SYMBOL_STUB;
    ret->is_indirect = in.type == STT_GNU_IFUNC;
    /* Linker scripts put markers such as __executable_start outside the section they name. */
    if (in.value < in.section->header.sh_addr)
        ret->limit = in.value;
    return true;
}

static bool read_table(struct symbol_table *table, const struct elf_file *file, uint32_t type,
                       const struct descriptors *descriptors, struct error *error)
{
    struct elf_symbols in;
    if (!file)
        return true;
    if (!elf_symbols_open(file, elf_section_of_type(file, type), &in, error))
        return false;
    bool ok = true;
    uint64_t shift = elf_debug_shift(descriptors->file, file);
    uint64_t left = (uint64_t)file->size * NAMES_RATIO + NAMES_SLACK;
    for (size_t i = 1; ok && i < in.count; i++) {
        struct symbol symbol;
        if (!convert(file, descriptors, elf_symbol_at(&in, i), &symbol))
            continue;
        symbol.address += shift;
        symbol.limit += shift;
        if (__builtin_sub_overflow(left, strnlen(symbol.name, TEXT_MAX_SIZE), &left))
            ok = fail(error, FAULT_CORRUPT,
                      "the names of its symbols are beyond the limit of %d times its size",
                      NAMES_RATIO);
        else
            ok = symbols_add(table, symbol) || fail_nomem(error);
    }
    elf_symbols_close(&in);
    return ok;
}

static bool read_mini_debug_info(struct symbol_table *table, struct job *job,
                                 const struct elf_file *image,
                                 const struct descriptors *descriptors, struct error *error)
{
    const struct elf_section *section = elf_section_named(image, ".gnu_debugdata");
    if (!section)
        return true;
    struct elf_file *inner = NULL;
    bool ok = section_open_xz(image, section, &inner, error) &&
              read_table(table, inner, SHT_SYMTAB, descriptors, error);
    elf_file_close(inner);
    if (ok || error->fault == FAULT_NOMEM)
        return ok;
    table->lost_mini_symtab = true;
    job_warn(job, "section .gnu_debugdata is left out: %s", error->message);
    return true;
}

bool symbols_read(struct symbol_table *table, struct job *job, const struct elf_file *image,
                  const struct elf_file *debug, struct error *error)
{
    struct descriptors descriptors = {.file = image ?: debug};
    if (!descriptors.file)
        return true;
    const struct elf_section *opd = elf_section_named(image, ".opd");
    if (opd) {
        descriptors.bytes = elf_section_bytes(image, opd);
        if (!elf_relocate(image, opd, descriptors.bytes, error))
            return false;
    }
    return read_table(table, image, SHT_SYMTAB, &descriptors, error) &&
           (debug == image || read_table(table, debug, SHT_SYMTAB, &descriptors, error)) &&
           read_table(table, image ?: debug, SHT_DYNSYM, &descriptors, error) &&
           read_mini_debug_info(table, job, image, &descriptors, error);
}

/* Of aliases, people know the public one: "malloc", not "__libc_malloc" or "malloc@GLIBC_2.2". */
static int compare_aliases(const struct symbol *a, const struct symbol *b)
{
    int order = COMPARE(a->kind == SYMBOL_DATA, b->kind == SYMBOL_DATA);
    order = order ?: COMPARE(!a->size, !b->size);
    order = order ?: COMPARE(a->kind, b->kind);
    order = order ?: COMPARE(a->binding == BINDING_LOCAL, b->binding == BINDING_LOCAL);
    order = order ?: COMPARE(strchr(a->name, '@') != NULL, strchr(b->name, '@') != NULL);
    order = order ?: COMPARE(strspn(a->name, "_"), strspn(b->name, "_"));
    order = order ?: COMPARE(a->binding, b->binding);
    order = order ?: COMPARE(strlen(a->name), strlen(b->name));
    order = order ?: strcmp(a->name, b->name);
    order = order ?: COMPARE(a->size, b->size);
    return order ?: COMPARE(b->limit, a->limit);
}

static inline bool symbol_before(const struct symbol *a, const struct symbol *b)
{
    return a->address != b->address ? a->address < b->address : compare_aliases(a, b) < 0;
}

DEFINE_SORT(sort_symbols, struct symbol, symbol_before)

static uint64_t sized_end(const struct symbol *symbol)
{
    return symbol->address + MIN(symbol->size, symbol->limit - symbol->address);
}

static int compare_extents(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    return COMPARE(b->end, a->end) ?: COMPARE(b->owner, a->owner);
}

/* One address's symbols are [first, next). Those with sizes all count: last, so that they win, the
 * smallest and of those the best name. Where there is a stub, only the names decide. One without a
 * size counts only where none with a size reaches. */
static bool add_extents(const struct symbol_table *table, size_t first, size_t next,
                        uint64_t *sized_reach, spans *ret)
{
    const struct symbol *symbols = table->list.items, *unsized = NULL;
    size_t before = ret->count;
    bool has_stub = false;
    for (size_t i = next; i-- > first;) {
        const struct symbol *symbol = &symbols[i];
        if (symbol->address >= symbol->limit)
            continue;
        if (symbol->size)
            *sized_reach = MAX(*sized_reach, sized_end(symbol));
        if (symbol->kind == SYMBOL_DATA)
            continue;
        has_stub |= symbol->kind == SYMBOL_STUB;
        if (!symbol->size)
            unsized = symbol;
        else if (!vec_push(ret, (struct span){symbol->address, sized_end(symbol), (uint32_t)i}))
            return false;
    }
    if (ret->count - before > 1 && !has_stub)
        qsort(ret->items + before, ret->count - before, sizeof(*ret->items), compare_extents);
    if (!unsized || unsized->address < *sized_reach)
        return true;
    uint64_t end =
        MIN(next < table->list.count ? symbols[next].address : UINT64_MAX, unsized->limit);
    return vec_push(ret, (struct span){unsized->address, end, (uint32_t)(unsized - symbols)});
}

static bool map_symbols(struct symbol_table *table)
{
    spans extents = {0};
    uint64_t sized_reach = 0;
    bool ok = true;
    for (size_t first = 0, next = 0; ok && first < table->list.count; first = next) {
        while (next < table->list.count &&
               table->list.items[next].address == table->list.items[first].address)
            next++;
        ok = add_extents(table, first, next, &sized_reach, &extents);
    }
    /* Painted in this order, an inner symbol shows through the one around it. */
    uint32_t *owners = ok ? array_create(extents.count, sizeof(*owners)) : NULL;
    for (uint32_t i = 0; owners && i < extents.count; i++) {
        owners[i] = extents.items[i].owner;
        extents.items[i].owner = i;
    }
    ok = owners && spans_paint(extents.items, extents.count, &table->map);
    for (size_t i = 0; ok && i < table->map.count; i++)
        table->map.items[i].owner = owners[table->map.items[i].owner];
    free(owners);
    free(extents.items);
    return ok;
}

bool symbols_finish(struct symbol_table *table)
{
    struct symbol *symbols = table->list.items;
    sort_symbols(symbols, table->list.count);
    size_t kept = 0;
    for (size_t i = 0; i < table->list.count; i++)
        if (!kept || symbol_before(&symbols[kept - 1], &symbols[i]))
            symbols[kept++] = symbols[i];
    table->list.count = kept;
    return map_symbols(table);
}

void symbols_clear(struct symbol_table *table)
{
    free(table->list.items);
    free(table->map.items);
    arena_clear(&table->names);
    *table = (struct symbol_table){0};
}

const struct symbol *symbols_at(const struct symbol_table *table, uint64_t address,
                                size_t *ret_count)
{
    size_t end = vec_count_up_to(&table->list, address);
    size_t first = address ? vec_count_up_to(&table->list, address - 1) : 0;
    *ret_count = end - first;
    return *ret_count ? &table->list.items[first] : NULL;
}

bool is_same_function(const char *a, const char *b)
{
    size_t size = strcspn(a, ".@");
    if (size != strcspn(b, ".@"))
        return false;
    for (size_t i = 0; i < size; i++)
        if (a[i] != b[i] && !(i && strchr("CDI", a[i - 1]) && strchr("012", a[i])))
            return false;
    return true;
}
