#include "ext/engine/memo.h"

#include <sys/mman.h>

#include "schema/base/hash.h"

/* A slab is aligned to its usual size, so that a text leads to its memo. That is a huge page, too.
 */
enum { SLAB_SIZE = 1 << MEMO_SLAB_BITS, MAX_SLABS = 1 << 12, CACHE_LINE = 64 };

struct memo_slab {
    struct memo *memo;
    size_t size;
};

struct memo *memo_create(void)
{
    struct memo *memo = calloc(1, sizeof(*memo));
    if (memo)
        memo->references = 1;
    return memo;
}

void memo_unref(struct memo *memo)
{
    if (!memo || --memo->references)
        return;
    for (size_t i = 0; i < memo->slabs.count; i++)
        munmap(memo->slabs.items[i], memo->slabs.items[i]->size);
    free(memo->slabs.items);
    hash_table_clear(&memo->answers);
    hash_table_clear(&memo->names);
    free(memo);
}

void memo_return_text(void *text)
{
    memo_unref(((struct memo_slab *)((char *)text - (uintptr_t)text % SLAB_SIZE))->memo);
}

bool memo_is_full(const struct memo *memo)
{
    return memo->slabs.count >= MAX_SLABS;
}

static bool add_slab(struct memo *memo, size_t needed)
{
    size_t size = (needed + sizeof(struct memo_slab) + SLAB_SIZE - 1) / SLAB_SIZE * SLAB_SIZE;
    if (!vec_reserve(&memo->slabs, memo->slabs.count + 1))
        return false;
    char *mapped =
        mmap(NULL, size + SLAB_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return false;
    size_t lead = -(uintptr_t)mapped % SLAB_SIZE;
    if (lead)
        munmap(mapped, lead);
    munmap(mapped + lead + size, SLAB_SIZE - lead);
    /* A few answers should not cost a huge page. */
    if (memo->slabs.count)
        madvise(mapped + lead, size, MADV_HUGEPAGE);
    struct memo_slab *slab = (struct memo_slab *)(mapped + lead);
    *slab = (struct memo_slab){memo, size};
    memo->slabs.items[memo->slabs.count++] = slab;
    memo->used = sizeof(*slab);
    return true;
}

memo_ref memo_allocate(struct memo *memo, size_t size)
{
    size = (size + MEMO_ALIGNMENT - 1) / MEMO_ALIGNMENT * MEMO_ALIGNMENT;
    if (!memo->slabs.count || memo->used + size > SLAB_SIZE) {
        memo->size += memo->slabs.count ? SLAB_SIZE - MIN(memo->used, SLAB_SIZE) : 0;
        if (!add_slab(memo, size))
            return 0;
    }
    uint64_t offset = (uint64_t)(memo->slabs.count - 1) * SLAB_SIZE + memo->used;
    memo->used += size;
    memo->size += size;
    return (memo_ref)(offset / MEMO_ALIGNMENT);
}

static uint64_t hash_of(struct memo_key key)
{
    return hash_mix(hash_mix(key.owner, key.number), 0);
}

static bool has_key(const memo_ref *ref, const struct memo *memo, struct memo_key key)
{
    const struct memo_key *entry = memo_at(memo, *ref);
    __builtin_prefetch((const char *)entry + CACHE_LINE);
    __builtin_prefetch((const char *)entry + CACHE_LINE + CACHE_LINE);
    return entry->owner == key.owner && entry->number == key.number;
}

const void *memo_find(const struct memo *memo, const hash_index *index, struct memo_key key)
{
    const memo_ref *found = hash_table_find(index, hash_of(key), has_key, memo, key);
    return found ? memo_at(memo, *found) : NULL;
}

bool memo_enter(struct memo *memo, hash_index *index, memo_ref entry)
{
    size_t size = hash_table_size(index);
    if (!hash_table_add(index, hash_of(*(const struct memo_key *)memo_at(memo, entry)), entry))
        return false;
    memo->size += hash_table_size(index) - size;
    return true;
}
