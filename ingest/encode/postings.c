#include "ingest/encode/postings.h"

#include "schema/base/hash.h"
#include "schema/base/radix_sort.h"
#include "schema/names/name_key.h"

static inline uint64_t pair_itself(const uint64_t *pair)
{
    return *pair;
}

DEFINE_RADIX_SORT(sort_pairs, uint64_t, pair_itself)

/* Most repeats are caught here, and the rest by the merge. */
static inline void add(struct code_postings *postings, enum posting_space space, uint32_t value)
{
    uint64_t key = posting_key(space, value) + 1;
    uint64_t *slot = &postings->recent[hash_mix(0, key) % POSTINGS_RECENT];
    if (*slot == key)
        return;
    *slot = key;
    if (!vec_push(postings->pairs, posting_pair(space, value, postings->block)))
        postings->failed = true;
}

void postings_start_stretch(struct code_postings *postings, uint32_t function)
{
    postings->functions[0] = &postings->contents->functions.items[function];
    postings->depth = 1;
    add(postings, POSTING_FUNCTION, postings->functions[0]->number);
}

void postings_add_row(struct code_postings *postings, const uint32_t *sites, uint32_t depth)
{
    const struct layer_contents *contents = postings->contents;
    uint32_t level = 0;
    while (level + 1 < MIN(depth, postings->depth) && sites[level] == postings->sites[level])
        level++;
    for (; level + 1 < depth; level++) {
        uint32_t callee = postings->functions[level]->sites[sites[level]].callee;
        postings->sites[level] = sites[level];
        postings->functions[level + 1] = &contents->functions.items[callee];
        add(postings, POSTING_FUNCTION, contents->functions.items[callee].number);
    }
    postings->depth = depth;
    uint32_t file = postings->functions[level]->sites[sites[level]].file;
    if (file)
        add(postings, POSTING_FILE, contents->files.items[file - 1].number + 1);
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

static uint64_t key_of(const posting_pairs *pairs, size_t index)
{
    return pairs->items[index] >> POSTING_ITEM_BITS;
}

bool postings_cut(const posting_pairs *pairs, const struct directory *base, cut_list *ret)
{
    enum { BLOCK_ITEMS = 7000 };
    _Static_assert(BLOCK_ITEMS * 9 / 4 < POSTING_BLOCK_MAX_KEYS, "a block must fit");
    VEC(struct cut_item) keys = {0};
    uint32_t next = base ? base->first[BLOCK_POSTINGS] : 0;
    uint32_t end = base ? base->first[BLOCK_POSTINGS + 1] : 0;
    bool ok = vec_reserve(&keys, pairs->count);
    for (size_t i = 0; ok && i < pairs->count; i++) {
        if (!i || key_of(pairs, i) != key_of(pairs, i - 1))
            keys.items[keys.count++] = (struct cut_item){0, CUT_GOOD};
        keys.items[keys.count - 1].weight++;
        for (; next < end && base->blocks[next].key <= key_of(pairs, i); next++)
            keys.items[keys.count - 1].kind = CUT_INHERITED;
    }
    ok = ok && cuts_choose(keys.items, keys.count, BLOCK_ITEMS, ret);
    for (size_t i = 0, key = 0, pair = 0; ok && i < ret->count; ret->items[i++] = pair)
        for (; key < MIN(ret->items[i], keys.count); key++)
            pair += keys.items[key].weight;
    free(keys.items);
    return ok;
}
