#include "ext/addresses.h"

#include <elf.h>

#include "ext/lookup.h"
#include "ext/search.h"
#include "schema/symbol_block.h"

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

const struct directory *build_layout(const struct build *build, bool *ret_true_offsets)
{
    /* The binary's own headers beat a debug file's copy of them. */
    const struct directory *directory = NULL;
    for (size_t i = 0; i < build->layer_count; i++) {
        int64_t contents = build->layers[i]->record.contents;
        if (contents & CONTENTS_SEGMENTS && (!directory || contents & CONTENTS_IMAGE))
            directory = build->layers[i]->directory;
    }
    *ret_true_offsets = directory;
    return directory || !build->layer_count ? directory : build->layers[0]->directory;
}

struct offset_query {
    uint64_t offset;
    struct candidates found;
};

static bool read_offset(struct engine *engine, struct build *build, void *context,
                        struct error *error)
{
    (void)engine, (void)error;
    struct offset_query *query = context;
    bool true_offsets;
    const struct directory *directory = build_layout(build, &true_offsets);
    /* Where two segments load the same bytes, a profiler means the one that runs. */
    struct candidates code = {0}, any = {0};
    for (size_t i = 0; true_offsets && i < directory->segment_count; i++) {
        const struct segment *segment = &directory->segments[i];
        uint64_t distance = query->offset - segment->offset;
        if (query->offset >= segment->offset && distance < segment->file_size)
            add_candidate(segment->flags & PF_X ? &code : &any, segment->address + distance);
    }
    query->found = code.count ? code : any;
    return true;
}

bool address_from_offset(struct engine *engine, const struct build_key *key, uint64_t offset,
                         struct maybe_address *ret, struct error *error)
{
    struct offset_query query = {.offset = offset};
    if (!engine_read(engine, key, read_offset, &query, error))
        return false;
    *ret = (struct maybe_address){query.found.count == 1, query.found.address};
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
    struct block *block;
    const struct function *entry =
        layer_function(view.engine, view.build, view.layer, number, &block, error);
    for (uint32_t i = 0; entry && i < entry->symbol_block_count; i++) {
        if (!(block = engine_block(view.engine, view.build, view.layer, BLOCK_SYMBOLS,
                                   entry->symbol_blocks[i], error)))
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
    for (size_t i = 0; ok && i < entries.count; i++)
        ok = add_symbols_of(view, entries.items[i], query, error);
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
        struct candidates found =
            query->found.count > 1 && query->size ? query->of_size : query->found;
        if (found.count == 1 && !leaves_section(build->layers[i], found.address, query->offset))
            query->result = (struct maybe_address){true, found.address + query->offset};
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
