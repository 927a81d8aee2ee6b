#include "ingest/model/postings.h"

#include "schema/base/hash.h"
#include "schema/base/radix_sort.h"
#include "schema/names/name_key.h"

enum { RECENT = 2048 };
enum recent_kind { RECENT_CALL = 1, RECENT_FUNCTION, RECENT_FILE };

static inline uint64_t pair_itself(const uint64_t *pair)
{
    return *pair;
}

DEFINE_RADIX_SORT(sort_pairs, uint64_t, pair_itself)

/* Most repeats are caught here, and the rest by the merge. */
static inline bool is_news(uint64_t *recent, enum recent_kind kind, uint64_t what)
{
    uint64_t word = what << 2 | kind, *slot = &recent[hash_mix(0, word) % RECENT];
    bool is_new = *slot != word;
    *slot = word;
    return is_new;
}

struct gathering {
    const struct model *model;
    uint32_t block;
    posting_pairs *pairs;
    uint64_t recent[RECENT];
};

static bool add_function(struct gathering *work, uint32_t id)
{
    return !is_news(work->recent, RECENT_FUNCTION, id) ||
           vec_push(work->pairs,
                    posting_pair(POSTING_FUNCTION, names_get(&work->model->functions, id)->rank,
                                 work->block));
}

static bool add_file(struct gathering *work, uint32_t id)
{
    return !id || !is_news(work->recent, RECENT_FILE, id) ||
           vec_push(work->pairs,
                    posting_pair(POSTING_FILE, names_get(&work->model->files, id)->rank + 1,
                                 work->block));
}

static bool add_stretch(struct gathering *work, const struct stretch *stretch)
{
    const struct fragment *fragment = &work->model->fragments[stretch->piece->fragment];
    const struct owned_site *sites = fragment->sites.items;
    const struct call *calls = fragment->calls.items;
    uint64_t owner = (uint64_t)stretch->piece->fragment << 32;
    bool ok = add_function(work, stretch->piece->function);
    for (uint32_t i = 0; ok && i < stretch->row_count; i++) {
        ok = add_file(work, sites[stretch->rows[i].site].site.file);
        for (uint32_t call = stretch->rows[i].call;
             ok && call && is_news(work->recent, RECENT_CALL, owner | call);
             call = calls[call - 1].parent)
            ok = add_function(work, sites[calls[call - 1].site].site.callee);
    }
    return ok;
}

bool postings_of_code(const struct model *model, const struct stretch *stretches, size_t count,
                      uint32_t block, posting_pairs *ret)
{
    struct gathering work = {model, block, ret, {0}};
    for (size_t i = 0; i < count; i++)
        if (!add_stretch(&work, &stretches[i]))
            return false;
    return true;
}

bool postings_of_names(const struct function *functions, size_t count, uint32_t block,
                       posting_pairs *ret)
{
    for (size_t i = 0; i < count; i++) {
        bool has_key;
        uint32_t key;
        if (mangled_name_key(functions[i].name, &has_key, &key) ||
            (has_key && !vec_push(ret, posting_pair(POSTING_NAME, key, block))))
            return false;
    }
    return true;
}

bool postings_merge(posting_pairs *lists, size_t count)
{
    posting_pairs *all = lists;
    for (size_t i = 1; i < count; i++)
        for (; lists[i].count; lists[i].count--)
            if (!vec_push(all, lists[i].items[lists[i].count - 1]))
                return false;
    uint64_t *scratch = array_create(all->count, sizeof(*scratch));
    if (!scratch)
        return false;
    sort_pairs(all->items, scratch, all->count);
    free(scratch);
    size_t kept = 0;
    for (size_t i = 0; i < all->count; i++)
        if (!kept || all->items[i] != all->items[kept - 1])
            all->items[kept++] = all->items[i];
    all->count = kept;
    return true;
}
