#include "ingest/go/table.h"

#include "ingest/elf/dynamic.h"
#include "ingest/elf/identity.h"

enum {
    INLINE_INDEX_TABLE = 2, /* among a function's tables of values */
    INLINE_TREE_DATA = 3,   /* among its other data */
    /* Words of the runtime's record of the module. Its later fields move from release to release.
     */
    MODULE_TEXT = 22,
    MODULE_FIRST_GUESS = 34,
    MODULE_LAST_GUESS = 48,
    TREES_TO_TRY = 64,
};

static struct reader reader_of(const struct go_table *table, struct bytes bytes, uint64_t offset)
{
    return reader_at(bytes, offset, table->file->big_endian);
}

static enum fault parse_header(const struct elf_file *file, struct bytes bytes, uint64_t address,
                               struct go_table *ret)
{
    struct reader in = reader_at(bytes, 0, file->big_endian);
    uint64_t magic = read_uint(&in, 4), zero = read_uint(&in, 2);
    *ret = (struct go_table){file, .address = address, .quantum = read_u8(&in)};
    size_t word = read_u8(&in);
    if (zero || word != file->address_size ||
        (ret->quantum != 1 && ret->quantum != 2 && ret->quantum != 4))
        return FAULT_NOT_FOUND;
    if (magic != 0xfffffffa && magic != 0xfffffff0 && magic != 0xfffffff1)
        return magic == 0xfffffffb ? FAULT_VERSION : FAULT_NOT_FOUND;
    ret->version = magic == 0xfffffffa ? GO_1_16 : magic == 0xfffffff0 ? GO_1_18 : GO_1_20;
    ret->function_count = read_uint(&in, word);
    read_uint(&in, word); /* the number of files */
    ret->text = ret->version >= GO_1_18 ? read_uint(&in, word) : 0;

    struct bytes *parts[] = {&ret->names, &ret->units, &ret->files, &ret->values, &ret->functions};
    uint64_t start = read_uint(&in, word);
    ret->names_address = address + start;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        uint64_t end = i + 1 < COUNT_OF(parts) ? read_uint(&in, word) : bytes.size;
        if (in.failed || !start || start > end || end > bytes.size)
            return FAULT_NOT_FOUND;
        *parts[i] = (struct bytes){bytes.data + start, end - start};
        start = end;
    }
    ret->names = string_table_trim(ret->names);
    ret->files = string_table_trim(ret->files);
    return ret->function_count < ret->functions.size / 8 ? FAULT_NONE : FAULT_NOT_FOUND;
}

/* Section names do not help much. An outside linker merges the table into another section, and
 * llvm-strip garbles the names that Go's linker writes. */
enum fault go_table_find(const struct elf_file *file, struct go_table *ret)
{
    const struct elf_section *section = elf_section_named(file, ".gopclntab");
    if (section)
        return parse_header(file, elf_section_bytes(file, section), section->header.sh_addr, ret);
    if (!file || file->header.e_type == ET_REL)
        return FAULT_NOT_FOUND;

    bool is_go = elf_section_named(file, ".go.buildinfo") || elf_go_build_id(file).size;
    size_t bytes_left = is_go || file->made_sections ? file->size : 0;
    for (size_t i = 1; i < file->sections.count; i++) {
        const GElf_Shdr *header = &file->sections.items[i].header;
        size_t size = elf_section_size(file, &file->sections.items[i]);
        if (!(header->sh_flags & SHF_ALLOC) || size < 8)
            continue;
        size_t last = size <= bytes_left ? size - 8 : 0;
        bytes_left -= last;
        struct bytes bytes = elf_file_bytes(file, header->sh_offset, last + 8);
        for (size_t at = -header->sh_addr % 4; at <= last; at += 4)
            if (bytes.data[at + 1] == 0xff && bytes.data[at + 2] == 0xff &&
                !parse_header(file, elf_file_bytes(file, header->sh_offset + at, size - at),
                              header->sh_addr + at, ret))
                return FAULT_NONE;
    }
    return FAULT_NOT_FOUND;
}

/* Names follow each other, so a true offset is at the start or just after a NUL. */
static const char *name_at(struct bytes names, uint64_t offset)
{
    return offset < names.size && (!offset || !names.data[offset - 1])
               ? string_table_get(names, offset)
               : NULL;
}

static void read_inline_fields(const struct go_table *table, struct reader *in,
                               uint64_t table_count, struct go_function *ret)
{
    read_u8(in); /* its special role, numbered anew in each release */
    ret->flags = read_u8(in);
    read_u8(in);
    uint8_t data_count = read_u8(in);
    struct bytes tables = read_bytes(in, table_count * 4);
    struct reader index = reader_of(table, tables, INLINE_INDEX_TABLE * 4);
    ret->inline_values = (uint32_t)read_uint(&index, 4);
    if (data_count <= INLINE_TREE_DATA)
        return;
    size_t size = table->version == GO_1_16 ? table->file->address_size : 4;
    read_bytes(in, -(uintptr_t)(in->at - table->functions.data) % size + INLINE_TREE_DATA * size);
    ret->inline_tree = read_uint(in, size);
    ret->has_inline_tree = ret->inline_tree != (table->version == GO_1_16 ? 0 : UINT32_MAX);
}

bool go_function_read(const struct go_table *table, uint64_t index, struct go_function *ret)
{
    size_t size = table->version == GO_1_16 ? table->file->address_size : 4;
    struct reader list = reader_of(table, table->functions, index * 2 * size);
    uint64_t entry = read_uint(&list, size), offset = read_uint(&list, size),
             next = read_uint(&list, size);
    struct reader in = reader_of(table, table->functions, offset);
    bool agrees = read_uint(&in, size) == entry;
    *ret = (struct go_function){table->text + entry, next - entry,
                                .name = name_at(table->names, read_uint(&in, 4))};
    read_bytes(&in, 8); /* its arguments and deferred calls */
    ret->stack_values = (uint32_t)read_uint(&in, 4);
    ret->file_values = (uint32_t)read_uint(&in, 4);
    ret->line_values = (uint32_t)read_uint(&in, 4);
    uint64_t table_count = read_uint(&in, 4);
    ret->unit = (uint32_t)read_uint(&in, 4);
    ret->start_line = table->version >= GO_1_20 ? (uint32_t)read_uint(&in, 4) : 0;
    read_inline_fields(table, &in, table_count, ret);
    return !list.failed && !in.failed && agrees && next >= entry && ret->name;
}

bool go_call_read(const struct go_table *table, struct bytes tree, int32_t index,
                  struct go_call *ret)
{
    bool is_new = table->version >= GO_1_20;
    struct reader in =
        reader_of(table, tree, (uint64_t)(uint32_t)index * (is_new ? 16 : 20) + (is_new ? 4 : 12));
    ret->name = name_at(table->names, read_uint(&in, 4));
    ret->parent_offset = (uint32_t)read_uint(&in, 4);
    ret->start_line = is_new ? (uint32_t)read_uint(&in, 4) : 0;
    return !in.failed && ret->name;
}

const char *go_file_name(const struct go_table *table, const struct go_function *function,
                         int32_t number)
{
    struct reader in =
        reader_of(table, table->units, ((uint64_t)function->unit + (uint32_t)number) * 4);
    const char *name = name_at(table->files, read_uint(&in, 4));
    return in.failed ? NULL : name;
}

struct go_values go_values_start(const struct go_table *table, uint32_t offset)
{
    return (struct go_values){reader_of(table, table->values, offset ?: table->values.size),
                              table->quantum, 0, -1};
}

bool go_values_next(struct go_values *values)
{
    uint64_t change = read_varint(&values->reader);
    uint64_t step = change || !values->end ? (uint32_t)read_varint(&values->reader) : 0;
    if (values->reader.failed || (!change && !step)) {
        reader_fail(&values->reader);
        values->value = -1;
        values->end = UINT64_MAX;
        return false;
    }
    values->value = (int32_t)((uint32_t)values->value + unzigzag(change));
    values->end += step * values->quantum;
    return true;
}

/* Whether the first inline trees make sense if they count from `base`. */
static bool trees_fit(const struct go_table *table, uint64_t base)
{
    size_t tried = 0, named = 0;
    struct go_function function;
    for (uint64_t i = 0; i < table->function_count && tried < TREES_TO_TRY; i++) {
        if (!go_function_read(table, i, &function) || !function.has_inline_tree)
            continue;
        struct go_call call;
        if (!go_call_read(table, elf_bytes_at(table->file, base + function.inline_tree), 0,
                          &call) ||
            call.parent_offset >= function.size)
            return false;
        tried++;
        named += call.name != (const char *)table->names.data; /* zeros would pass the rest */
    }
    return named || !tried;
}

/* In a position-independent file a pointer may be only in its relocation. */
static uint64_t pointer_at(const struct elf_file *file, const dynamic_slots *slots,
                           uint64_t address)
{
    const struct dynamic_slot *slot = dynamic_slot_at(slots, address);
    struct reader in = reader_at(elf_bytes_at(file, address), 0, file->big_endian);
    return slot && !slot->symbol ? slot->value : read_uint(&in, file->address_size);
}

/* The record starts with pointers to the table and to its names. 0 if there is none. */
static uint64_t find_module(const struct go_table *table, const dynamic_slots *slots)
{
    const struct elf_file *file = table->file;
    size_t word = file->address_size, bytes_left = file->size;
    for (size_t i = 0; i < slots->count; i++)
        if (slots->items[i].value == table->address &&
            pointer_at(file, slots, slots->items[i].address + word) == table->names_address)
            return slots->items[i].address;
    for (size_t i = 1; i < file->sections.count; i++) {
        const GElf_Shdr *header = &file->sections.items[i].header;
        if (!(header->sh_flags & SHF_WRITE) || header->sh_size > bytes_left)
            continue;
        struct bytes bytes = elf_section_bytes(file, &file->sections.items[i]);
        bytes_left -= bytes.size;
        struct reader in = reader_of(table, bytes, -header->sh_addr % word);
        for (uint64_t last = 0, next; reader_left(&in) >= word; last = next)
            if ((next = read_uint(&in, word)) == table->names_address && last == table->address)
                return header->sh_addr + (uint64_t)(in.at - bytes.data) - 2 * word;
    }
    return 0;
}

enum fault go_table_locate(struct go_table *table)
{
    if (table->version == GO_1_16) { /* its addresses are whole */
        table->has_func_data = trees_fit(table, 0);
        return FAULT_NONE;
    }
    const struct elf_file *file = table->file;
    dynamic_slots slots = {0};
    bool ok = dynamic_slots_read(file, false, &slots);
    uint64_t module = ok ? find_module(table, &slots) : 0;
    if (module)
        table->text = pointer_at(file, &slots, module + MODULE_TEXT * file->address_size);
    for (size_t i = MODULE_FIRST_GUESS; module && !table->has_func_data && i <= MODULE_LAST_GUESS;
         i++) {
        table->func_data = pointer_at(file, &slots, module + i * file->address_size);
        table->has_func_data = trees_fit(table, table->func_data);
    }
    free(slots.items);
    if (!ok)
        return FAULT_NOMEM;
    return table->text ? FAULT_NONE : FAULT_CORRUPT;
}
