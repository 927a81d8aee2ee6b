#include "ext/query/addresses.h"

#include <elf.h>

#include "ext/query/layouts.h"
#include "ext/query/search.h"
#include "schema/base/words.h"
#include "schema/blocks/symbol_block.h"

struct candidates {
    uint64_t address;
    size_t count; /* of different addresses, up to 2 */
};

static void add_candidate(struct candidates *candidates, uint64_t address)
{
    if (!candidates->count)
        *candidates = (struct candidates){address, 1};
    else if (candidates->address != address)
        candidates->count = 2;
}

struct offset_query {
    uint64_t offset;
    const struct file_mapping *mapping; /* or NULL */
    struct mapped_address result;
};

static bool segment_has_offset(const struct segment *segment, uint64_t offset)
{
    return offset >= segment->offset && offset - segment->offset < segment->file_size;
}

/* Where two segments load the same bytes, a profiler means the one that runs. */
static struct candidates addresses_in_layout(struct segment_table layout, uint64_t offset)
{
    struct candidates code = {0}, data = {0};
    for (size_t i = 0; i < layout.count; i++) {
        const struct segment *segment = &layout.segments[i];
        if (segment_has_offset(segment, offset))
            add_candidate(segment->flags & PF_X ? &code : &data,
                          segment->address + offset - segment->offset);
    }
    return code.count ? code : data;
}

static struct mapped_address by_offset_alone(const struct build *build, uint64_t offset)
{
    struct candidates all = {0};
    struct segment_table layout;
    for (size_t i = 0; build_layout_at(build, i, &layout); i++) {
        struct candidates own = addresses_in_layout(layout, offset);
        if (own.count > 1)
            return (struct mapped_address){0};
        if (own.count)
            add_candidate(&all, own.address);
    }
    return (struct mapped_address){all.count == 1, all.address, false};
}

/* A mapping that starts where a segment does, and only runs on too far, still tells the address. */
static struct mapped_address by_mapped_offset(const struct build *build,
                                              const struct file_mapping *mapping, uint64_t offset)
{
    enum { FITTING_CODE, FITTING_DATA, LONG_CODE, LONG_DATA, CHOICES };
    struct candidates found[CHOICES] = {0};
    bool fits_any = false;
    struct segment_table layout;
    size_t count = 0;
    for (; build_layout_at(build, count, &layout); count++) {
        for (size_t i = 0; i < layout.count; i++) {
            enum mapping_fit fit = mapping_fit_by_offset(mapping, layout, i);
            if (fit == FIT_NONE)
                continue;
            fits_any |= fit == FIT_GOOD;
            /* The pages around a segment hold bytes of its neighbours, which have other addresses.
             */
            struct segment_table reached = {layout.segments + i, layout.count - i};
            if (mapping_is_within(mapping, &layout.segments[i]))
                reached.count = 1;
            struct candidates own = addresses_in_layout(reached, offset);
            size_t choice = fit == FIT_GOOD ? FITTING_CODE : LONG_CODE;
            choice += !(layout.segments[i].flags & PF_X);
            if (own.count == 1)
                add_candidate(&found[choice], own.address);
        }
    }
    const struct candidates *best = found;
    while (!best->count && best < &found[CHOICES - 1])
        best++;
    return (struct mapped_address){best->count == 1, best->address, count && !fits_any};
}

static struct mapped_address by_mapping(const struct build *build,
                                        const struct file_mapping *mapping, uint64_t offset)
{
    uint64_t address = mapping->start + offset - mapping->offset;
    enum load_kind load_kind = build_load_kind(build);
    if (load_kind != LOADED_ANYWHERE && build_loads_address(build, address)) {
        bool fits = mapping_fits_unmoved(mapping, build);
        if (fits || load_kind == LOADED_AS_LINKED)
            return (struct mapped_address){true, address, !fits};
    }
    struct mapped_address found = by_mapped_offset(build, mapping, offset);
    if (load_kind == LOADED_AS_LINKED)
        found.is_contradicted = !mapping_fits_unmoved(mapping, build);
    return found;
}

static bool read_offset(struct engine *engine, struct build *build, void *context,
                        struct error *error)
{
    (void)engine, (void)error;
    struct offset_query *query = context;
    if (query->mapping)
        query->result = by_mapping(build, query->mapping, query->offset);
    else
        query->result = by_offset_alone(build, query->offset);
    return true;
}

bool address_from_mapping(struct engine *engine, const struct build_key *key,
                          const struct file_mapping *mapping, uint64_t offset,
                          struct mapped_address *ret, struct error *error)
{
    struct offset_query query = {.offset = offset};
    if (mapping->start < mapping->end)
        query.mapping = mapping;
    if (!engine_read(engine, key, read_offset, &query, error))
        return false;
    *ret = query.result;
    return true;
}

/* The size that the kernel prints runs to the next symbol. */
enum { MAX_PADDING = 64 };

struct name_query {
    struct bytes name;
    uint64_t offset, size; /* the size is 0 if none was given */
    struct candidates found, of_size;
    struct maybe_address result;
};

static bool add_symbols_of(struct view view, uint32_t number, struct name_query *query,
                           struct error *error)
{
    const struct entry *entry = view_entry(view, number, error);
    for (uint32_t i = 0; entry && i < entry->symbol_block_count; i++) {
        struct block *block = view_block(view, BLOCK_SYMBOLS, entry_symbol_blocks(entry)[i], error);
        if (!block)
            return false;
        const struct symbol_block *table = block->decoded;
        for (size_t k = 0; k < table->count; k++) {
            const struct stored_symbol *symbol = &table->symbols[k];
            if (symbol->name != number)
                continue;
            add_candidate(&query->found, symbol->address);
            if (symbol->size <= query->size && query->size - symbol->size < MAX_PADDING)
                add_candidate(&query->of_size, symbol->address);
        }
    }
    return entry;
}

/* ".llvm.1234" or ".1234". */
static bool is_lto_suffix(struct bytes suffix)
{
    uint64_t number;
    return take_prefix(&suffix, ".llvm.") ||
           (take_prefix(&suffix, ".") && parse_integer(suffix, &number));
}

/* With `suffix`, those whose name goes on with it. */
static bool add_symbols(struct view view, const char *suffix, struct name_query *query,
                        struct error *error)
{
    struct buffer name = {0};
    numbers entries = {0};
    put_bytes(&name, query->name.data, query->name.size);
    put_text(&name, suffix);
    bool ok = (!name.failed || fail_nomem(error)) &&
              search_stored_name(view, buffer_bytes(&name), *suffix, &entries, error);
    for (size_t i = 0; ok && i < entries.count; i++) {
        const struct entry *entry = view_entry(view, entries.items[i], error);
        ok = entry;
        if (entry && (*suffix != '.' ||
                      is_lto_suffix(text_from(text_bytes(&entry->name), query->name.size))))
            ok = add_symbols_of(view, entries.items[i], query, error);
    }
    free(name.data);
    free(entries.items);
    return ok;
}

/* What follows a section of a relocatable file is our choice, so no offset can mean it. A return
 * address may be the section's very end. */
static bool leaves_section(const struct layer *layer, uint64_t address, uint64_t offset)
{
    if (!(layer->record.contents & CONTENTS_RELOCATABLE))
        return false;
    for (size_t i = 0; i < layer->directory->section_count; i++) {
        const struct section *section = &layer->directory->sections[i];
        if (address - section->address < section->size)
            return offset > section->size - (address - section->address);
    }
    return false;
}

static bool read_name(struct engine *engine, struct build *build, void *context,
                      struct error *error)
{
    struct name_query *query = context;
    query->found = query->of_size = (struct candidates){0};
    query->result = (struct maybe_address){0};
    for (size_t i = 0; i < build->layer_count && !query->found.count; i++) {
        const struct directory *directory = build->layers[i]->directory;
        for (size_t k = 0; k < directory->section_count; k++)
            if (bytes_equal(bytes_of_string(directory->sections[k].name), query->name))
                add_candidate(&query->found, directory->sections[k].address);
        struct view view = {engine, build, build->layers[i]};
        if (!add_symbols(view, "", query, error) ||
            (!query->found.count && !add_symbols(view, "@@", query, error)))
            return false;
        /* A kernel that was built with clang's LTO prints names without its suffixes. */
        if (query->size && !add_symbols(view, ".", query, error))
            return false;
        query->result.is_ambiguous = query->found.count > 1;
        struct candidates found =
            query->found.count > 1 && query->size ? query->of_size : query->found;
        if (found.count == 1 && !leaves_section(build->layers[i], found.address, query->offset))
            query->result = (struct maybe_address){true, .address = found.address + query->offset};
    }
    return true;
}

/* Hex with 0x, or decimal, as tombstones have it. */
static bool parse_number(struct bytes text, uint64_t *ret)
{
    text = bytes_trim(text);
    if (hex_strip_prefix(&text))
        return hex_parse_u64(text, ret);
    *ret = 0;
    for (size_t i = 0; i < text.size; i++) {
        unsigned digit = text.data[i] - (unsigned)'0';
        if (digit > 9 || __builtin_mul_overflow(*ret, 10, ret) ||
            __builtin_add_overflow(*ret, digit, ret))
            return false;
    }
    return text.size > 0;
}

/* What follows the last '+' is part of the name unless it is a number. */
static struct name_query parse_name(struct bytes text)
{
    struct name_query whole = {.name = bytes_trim(text)}, split = {0};
    const uint8_t *end = text.data + text.size, *plus = memrchr(text.data, '+', text.size);
    if (!plus)
        return whole;
    const uint8_t *slash = memchr(plus, '/', (size_t)(end - plus));
    if (slash && !parse_number((struct bytes){slash + 1, (size_t)(end - slash - 1)}, &split.size))
        return whole;
    if (!parse_number((struct bytes){plus + 1, (size_t)((slash ? slash : end) - plus - 1)},
                      &split.offset))
        return whole;
    split.name = bytes_trim((struct bytes){text.data, (size_t)(plus - text.data)});
    return split;
}

bool address_from_name(struct engine *engine, const struct build_key *key, struct bytes text,
                       struct maybe_address *ret, struct error *error)
{
    struct name_query query = parse_name(text);
    if (query.name.size && !engine_read(engine, key, read_name, &query, error))
        return false;
    *ret = query.result;
    return true;
}
