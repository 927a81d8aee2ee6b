#include "ingest/model/names.h"

#include <endian.h>

#include "ingest/parallel.h"
#include "schema/base/hash.h"
#include "schema/base/sort.h"
#include "schema/blocks/block.h"

void names_init(struct names *names)
{
    for (size_t i = 0; i < NAME_SHARDS; i++)
        names->shards[i] = (struct name_shard){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void names_clear(struct names *names)
{
    for (size_t i = 0; i < NAME_SHARDS; i++) {
        hash_table_clear(&names->shards[i].index);
        free(names->shards[i].names.items);
        arena_clear(&names->shards[i].texts);
    }
}

static bool is_over(uint64_t shard_size, uint64_t limit)
{
    return limit && shard_size > limit / NAME_SHARDS;
}

bool names_over_limit(const struct names *names)
{
    for (size_t i = 0; i < NAME_SHARDS; i++)
        if (is_over(names->shards[i].text_size, names->text_limit))
            return true;
    return false;
}

static bool is_name(const uint32_t *number, const struct name_shard *shard, struct bytes text,
                    uint32_t file, uint32_t line)
{
    const struct name *name = &shard->names.items[*number - 1];
    return name->file == file && name->line == line &&
           bytes_equal((struct bytes){(const uint8_t *)name->text, name->size}, text);
}

/* Gives the name's position plus one. */
static uint32_t add_to_shard(struct name_shard *shard, uint32_t hash, struct bytes text,
                             uint32_t file, uint32_t line, uint64_t limit)
{
    const uint32_t *known = hash_table_find(&shard->index, hash, is_name, shard, text, file, line);
    if (known)
        return *known;
    if (shard->names.count >= UINT32_MAX / NAME_SHARDS - 1)
        return 0;
    if (is_over(shard->text_size += text.size, limit))
        return 0;
    struct name name = {arena_copy(&shard->texts, text), (uint32_t)text.size, file, line, 0};
    if (!name.text || !vec_push(&shard->names, name))
        return 0;
    uint32_t number = (uint32_t)shard->names.count;
    return hash_table_add(&shard->index, hash, number) ? number : 0;
}

uint32_t names_add(struct names *names, struct bytes text, uint32_t file, uint32_t line)
{
    text.size = MIN(text.size, TEXT_MAX_SIZE);
    uint64_t hash = hash_mix(hash64(text.data, text.size, 0), (uint64_t)file << 32 | line);
    uint32_t which = (uint32_t)(hash >> 40) % NAME_SHARDS;
    struct name_shard *shard = &names->shards[which];
    pthread_mutex_lock(&shard->lock);
    uint32_t number = add_to_shard(shard, (uint32_t)hash, text, file, line, names->text_limit);
    pthread_mutex_unlock(&shard->lock);
    return number ? number * NAME_SHARDS + which : 0;
}

bool names_collect(const struct names *names, ranked_names *ret)
{
    for (const struct name_shard *shard = names->shards; shard < names->shards + NAME_SHARDS;
         shard++)
        for (size_t i = 0; i < shard->names.count; i++)
            if (shard->names.items[i].rank && !vec_push(ret, &shard->names.items[i]))
                return false;
    return true;
}

/* Mangled names share hundreds of bytes, so they are sorted by eight at a time, and only those that
 * tie go on to the next eight. */
struct keyed {
    uint64_t key;
    struct name *name;
};

static inline bool key_before(const struct keyed *a, const struct keyed *b)
{
    return a->key < b->key;
}

DEFINE_SORT(sort_keys, struct keyed, key_before)

static void sort_by_word(struct keyed *items, size_t count, uint32_t offset)
{
    for (size_t i = 0; i < count; i++) {
        const struct name *name = items[i].name;
        uint64_t word = 0;
        if (name->size - offset >= sizeof(word))
            memcpy(&word, name->text + offset, sizeof(word));
        else
            memcpy(&word, name->text + offset, name->size - offset);
        items[i].key = be64toh(word);
    }
    sort_keys(items, count);
}

static size_t run_length(const struct keyed *items, size_t count)
{
    size_t length = 1;
    while (length < count && items[length].key == items[0].key)
        length++;
    return length;
}

/* The items agree up to `offset`, and their keys are the last word of that. Only runs of at most
 * half the items recurse, which bounds the stack. */
static void sort_run(struct keyed *items, size_t count, uint32_t offset)
{
    for (; count > 1 && (items[0].key & 0xff); offset += 8) {
        sort_by_word(items, count, offset);
        size_t most_at = 0, most = 0;
        for (size_t at = 0, length; at < count; at += length) {
            length = run_length(items + at, count - at);
            if (length > count / 2) {
                most_at = at;
                most = length;
            } else {
                sort_run(items + at, length, offset + 8);
            }
        }
        items += most_at;
        count = most;
    }
    for (size_t i = 0; count > 1 && i < count; i++)
        items[i].key = (uint64_t)items[i].name->file << 32 | items[i].name->line;
    sort_keys(items, count);
}

struct runs {
    struct keyed *items;
    VEC(size_t) starts;
};

static bool sort_run_task(void *context, size_t task, unsigned worker, struct error *error)
{
    (void)worker, (void)error;
    const struct runs *runs = context;
    const size_t *start = &runs->starts.items[task];
    sort_run(runs->items + start[0], start[1] - start[0], 8);
    return true;
}

bool names_rank(ranked_names *list, unsigned threads)
{
    struct runs runs = {.items = array_create(list->count, sizeof(struct keyed))};
    bool ok = runs.items && vec_reserve(&runs.starts, list->count + 1);
    if (ok) {
        for (size_t i = 0; i < list->count; i++)
            runs.items[i].name = list->items[i];
        sort_by_word(runs.items, list->count, 0);
        for (size_t at = 0; at < list->count; at += run_length(runs.items + at, list->count - at))
            runs.starts.items[runs.starts.count++] = at;
        runs.starts.items[runs.starts.count] = list->count;
        struct error unused;
        parallel_for(threads, runs.starts.count, sort_run_task, &runs, &unused);
        for (size_t i = 0; i < list->count; i++) {
            list->items[i] = runs.items[i].name;
            list->items[i]->rank = (uint32_t)i;
        }
    }
    free(runs.items);
    free(runs.starts.items);
    return ok;
}
