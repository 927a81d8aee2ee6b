#include "ingest/dwarf/handle.h"

#include "ingest/dwarf/unit_feed.h"
#include "schema/base/hash.h"

struct listed_abbreviation {
    uint64_t code;
    uint64_t offset; /* of its tag */
};

/* Units may share one, as all of dwz's do. */
struct abbreviation_table {
    uint64_t offset;
    VEC(struct listed_abbreviation) by_code;
};

static void forget_units(struct handle *handle)
{
    for (size_t i = 0; i < handle->units.count; i++)
        free(handle->units.items[i]);
    for (size_t i = 0; i < handle->tables.count; i++) {
        free(handle->tables.items[i]->by_code.items);
        free(handle->tables.items[i]);
    }
    handle->units.count = handle->tables.count = 0;
    hash_table_clear(&handle->table_index);
    hash_table_clear(&handle->listed_index);
}

void handle_close(struct handle *handle)
{
    forget_units(handle);
    free(handle->units.items);
    free(handle->tables.items);
    *handle = (struct handle){0};
}

/* The search takes the last of equal codes, which is to be the first in the table. */
static int compare_abbreviations(const void *left, const void *right)
{
    const struct listed_abbreviation *a = left, *b = right;
    return COMPARE(a->code, b->code) ?: COMPARE(b->offset, a->offset);
}

/* What comes before any damage is kept. False when memory runs out. */
static bool list_abbreviations(struct bytes section, struct abbreviation_table *table)
{
    struct reader reader = reader_at(section, table->offset, false);
    bool is_sorted = true;
    for (uint64_t code, previous = 0; (code = read_varint(&reader)); previous = code) {
        struct listed_abbreviation listed = {code, (uint64_t)(reader.at - section.data)};
        abbreviation_skip(&reader);
        if (reader.failed)
            break;
        if (!vec_push(&table->by_code, listed))
            return false;
        is_sorted &= code > previous;
    }
    if (!is_sorted)
        vec_sort(&table->by_code, compare_abbreviations);
    return true;
}

static bool is_at_offset(const uint32_t *position, const struct handle *handle, uint64_t offset)
{
    return handle->tables.items[*position]->offset == offset;
}

/* NULL when memory runs out. */
static const struct abbreviation_table *find_table(struct handle *handle, uint64_t offset)
{
    uint64_t hash = hash_mix(0, offset);
    const uint32_t *known =
        hash_table_find(&handle->table_index, hash, is_at_offset, handle, offset);
    if (known)
        return handle->tables.items[*known];
    if (!vec_reserve(&handle->tables, handle->tables.count + 1))
        return NULL;

    struct abbreviation_table *table = calloc(1, sizeof(*table));
    if (!table)
        return NULL;
    table->offset = offset;
    if (!list_abbreviations(handle->bytes.of[DEBUG_ABBREV], table) ||
        !hash_table_add(&handle->table_index, hash, (uint32_t)handle->tables.count)) {
        free(table->by_code.items);
        free(table);
        return NULL;
    }
    handle->tables.items[handle->tables.count++] = table;
    return table;
}

struct reader unit_abbreviation(const struct die_unit *unit, uint64_t code)
{
    const struct abbreviation_table *table = unit->table;
    const struct listed_abbreviation *listed = table->by_code.items;
    /* Compilers count from 1. */
    bool is_at_its_code = code - 1 < table->by_code.count && listed[code - 1].code == code;
    size_t count = is_at_its_code ? code : vec_count_up_to(&table->by_code, code);
    uint64_t offset =
        count && listed[count - 1].code == code ? listed[count - 1].offset : UINT64_MAX;
    return reader_at(unit->handle->bytes.of[DEBUG_ABBREV], offset, false);
}

static bool add_unit(struct handle *handle, const struct unit_header *header)
{
    struct die_unit *unit = malloc(sizeof(*unit));
    if (!unit || !vec_push(&handle->units, unit)) {
        free(unit);
        handle->out_of_memory = true;
        return false;
    }
    *unit = (struct die_unit){.header = *header, .handle = handle};
    return true;
}

bool handle_confine(struct handle *handle, const struct unit_header *header)
{
    forget_units(handle);
    handle->is_confined = true;
    return add_unit(handle, header);
}

/* That of the unit after those that it knows, which end at `end`. */
static bool next_header(const struct handle *handle, uint64_t end, struct unit_header *ret)
{
    if (handle->is_confined)
        return false;
    if (handle->feed)
        return unit_feed_header(handle->feed, handle->units.count, ret);
    return unit_header_read(handle->bytes.of[DEBUG_INFO], end, handle->bytes.big_endian, ret);
}

/* Learn of units until one ends after `offset`. False if none does. */
static bool reach(struct handle *handle, uint64_t offset)
{
    size_t count = handle->units.count;
    uint64_t end = count ? handle->units.items[count - 1]->header.end : 0;
    while (end <= offset) {
        struct unit_header header;
        if (!next_header(handle, end, &header) || !add_unit(handle, &header))
            return false;
        end = header.end;
    }
    return true;
}

static struct die_unit *reach_unit(struct handle *handle, uint64_t offset)
{
    if (!reach(handle, offset))
        return NULL;
    size_t low = 0, high = handle->units.count - 1;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (handle->units.items[middle]->header.end <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return handle->units.items[low];
}

static bool starts_at(const uint32_t *position, const struct handle *handle, uint64_t start)
{
    return handle->units.items[*position]->header.start == start;
}

/* The units before it cost nothing. */
static struct die_unit *listed_unit(struct handle *handle, uint64_t offset)
{
    _Static_assert(offsetof(struct unit_header, start) == 0, "it is the key of the search");
    const struct unit_header *header =
        &handle->listed.items[vec_count_up_to(&handle->listed, offset) - 1];
    uint64_t hash = hash_mix(0, header->start);
    const uint32_t *known =
        hash_table_find(&handle->listed_index, hash, starts_at, handle, header->start);
    if (!known && add_unit(handle, header))
        known = hash_table_add(&handle->listed_index, hash, (uint32_t)handle->units.count - 1);
    handle->out_of_memory |= !known;
    return known ? handle->units.items[*known] : NULL;
}

bool handle_find_die(struct handle *handle, uint64_t offset, struct die *ret)
{
    if (!handle)
        return false;
    struct die_unit *unit =
        handle->listed.count ? listed_unit(handle, offset) : reach_unit(handle, offset);
    if (!unit)
        return false;
    if (!unit->table)
        unit->table = find_table(handle, unit->header.abbreviations);
    if (!unit->table) {
        handle->out_of_memory = true;
        return false;
    }
    return unit_find_die(unit, offset - unit->header.start, ret);
}

bool unit_find_die(struct die_unit *unit, uint64_t offset, struct die *ret)
{
    const struct unit_header *header = &unit->header;
    if (offset < header->first_die - header->start || offset >= header->end - header->start)
        return false;
    *ret = (struct die){unit->handle->bytes.of[DEBUG_INFO].data + header->start + offset, unit};
    return true;
}
