#include "ingest/encode/vocabulary.h"

#include "schema/blocks/codebook.h"

/* An even sample of the names. It compresses as well as what zstd's trainer picks, in a twentieth
 * of the time. */
static bool choose_dictionary(struct entry_list functions, struct buffer *ret)
{
    enum { LONGEST = 160, LEAST_STEP = 24 };
    size_t total = 0;
    for (size_t i = 0; i < functions.count; i++)
        total += MIN(functions.items[i].name_size, LONGEST);
    size_t step = MAX(total / DICTIONARY_MAX_SIZE + 1, LEAST_STEP);
    for (size_t i = step / 2; i < functions.count; i += step) {
        size_t size = MIN(functions.items[i].name_size, LONGEST);
        put_bytes(ret, functions.items[i].name, MIN(size, DICTIONARY_MAX_SIZE - ret->size));
    }
    return !ret->failed;
}

struct callee_count {
    uint32_t count, rank;
};

static int compare_counts(const void *left, const void *right)
{
    const struct callee_count *a = left, *b = right;
    return COMPARE(b->count, a->count) ?: COMPARE(a->rank, b->rank);
}

static bool choose_callees(struct entry_list functions, struct vocabulary *ret)
{
    enum { LEAST_CALLS = 8 };
    struct callee_count *counts = array_create(functions.count, sizeof(*counts));
    if (!counts)
        return false;
    for (size_t i = 0; i < functions.count; i++) {
        uint32_t last = NO_CALLEE;
        for (uint32_t k = 0; k < functions.items[i].site_count; k++) {
            uint32_t callee = functions.items[i].sites[k].callee;
            if (callee != NO_CALLEE && callee != last)
                counts[last = callee].count++;
        }
    }
    size_t kept = 0;
    for (uint32_t i = 0; i < functions.count; i++)
        if (counts[i].count >= LEAST_CALLS)
            counts[kept++] = (struct callee_count){counts[i].count, i};
    qsort(counts, kept, sizeof(*counts), compare_counts);
    bool ok = true;
    for (size_t i = 0; ok && i < MIN(kept, COMMON_CALLEES_MAX); i++)
        ok = vec_push(&ret->callees, functions.items[counts[i].rank].number);
    free(counts);
    return ok;
}

bool vocabulary_choose(struct entry_list functions, struct vocabulary *ret)
{
    return choose_dictionary(functions, &ret->dictionary) && choose_callees(functions, ret);
}

void vocabulary_clear(struct vocabulary *vocabulary)
{
    free(vocabulary->dictionary.data);
    free(vocabulary->callees.items);
}
