#include "schema/archive/pairing.h"

/* The blocks of one kind. Numbers count from the first of them. */
struct pairing {
    const struct directory *layer, *base;
    enum block_kind kind;
    uint32_t count, base_count;
    struct partners *partners;
};

static void add_partner(const struct pairing *work, uint32_t number, uint64_t base_number)
{
    uint32_t *indexes = work->partners[number].indexes;
    if (base_number >= work->base_count)
        return;
    uint32_t index = work->base->first[work->kind] + (uint32_t)base_number;
    for (size_t i = 0; i < COUNT_OF(work->partners->indexes); i++) {
        if (indexes[i] == NO_PARTNER || indexes[i] == index) {
            indexes[i] = index;
            return;
        }
    }
}

static const struct block_entry *entries_of(const struct directory *directory, enum block_kind kind)
{
    return directory->blocks + directory->first[kind];
}

static int compare_words(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* Unwind blocks have no marks, and an equal one is known by its checksum. */
static uint64_t tag_of(const struct block_entry *entry, enum block_kind kind)
{
    return kind == BLOCK_UNWIND ? entry->checksum : entry->mark;
}

/* A block with a new tag is the rest of the last one's partner, or stands for the next. */
static bool pair_by_tag(const struct pairing *work)
{
    uint64_t *tags = array_create(work->base_count, sizeof(*tags));
    if (!tags)
        return false;
    for (uint32_t i = 0; i < work->base_count; i++)
        tags[i] = tag_of(&entries_of(work->base, work->kind)[i], work->kind) << 32 | i;
    qsort(tags, work->base_count, sizeof(*tags), compare_words);
    uint32_t next = 0, last_found = NO_PARTNER;
    for (uint32_t i = 0; i < work->count; i++, next++) {
        uint64_t tag = tag_of(&entries_of(work->layer, work->kind)[i], work->kind);
        size_t up_to = count_up_to(tags, work->base_count, sizeof(*tags), tag << 32 | next);
        if (up_to < work->base_count && tags[up_to] >> 32 == tag &&
            (!up_to || tags[up_to - 1] >> 32 != tag))
            up_to++;
        if (up_to && tags[up_to - 1] >> 32 == tag) {
            last_found = next = (uint32_t)tags[up_to - 1];
            add_partner(work, i, next);
            continue;
        }
        add_partner(work, i, next);
        add_partner(work, i, next - UINT64_C(1));
        add_partner(work, i, work->kind == BLOCK_UNWIND ? next + 1 : last_found);
    }
    free(tags);
    return true;
}

/* A new block has what did not fit the one before it by name. */
static void pair_by_number(const struct pairing *work)
{
    uint32_t last = NO_PARTNER;
    for (uint32_t nth = 0; nth < work->count; nth++) {
        uint32_t number = directory_by_name(work->layer, work->kind, nth);
        if (number < work->base_count)
            last = number;
        add_partner(work, number, last);
    }
}

static void pair_by_key(const struct pairing *work)
{
    for (uint32_t i = 0; i < work->count; i++) {
        uint64_t key = entries_of(work->layer, work->kind)[i].key;
        size_t up_to = directory_blocks_up_to(work->base, work->kind, key);
        add_partner(work, i, up_to ? up_to - 1 : 0);
    }
}

struct partners *partners_find(const struct directory *layer, const struct directory *base)
{
    struct partners *partners = array_create(layer->first[BLOCK_KINDS], sizeof(*partners));
    if (!partners)
        return NULL;
    memset(partners, 0xff, layer->first[BLOCK_KINDS] * sizeof(*partners));
    for (enum block_kind kind = 0; kind < BLOCK_KINDS; kind++) {
        struct pairing work = {layer,
                               base,
                               kind,
                               directory_count(layer, kind),
                               directory_count(base, kind),
                               partners + layer->first[kind]};
        if (kind == BLOCK_FUNCTIONS || kind == BLOCK_FILES) {
            pair_by_number(&work);
        } else if (kind == BLOCK_POSTINGS || kind == BLOCK_CODEBOOK) {
            pair_by_key(&work);
        } else if (!pair_by_tag(&work)) {
            free(partners);
            return NULL;
        }
    }
    return partners;
}
