/* A set of names that many threads add to: source paths, or functions, which are the same only if
 * they were also declared on the same line. Ids depend on timing; ranks do not. */
#pragma once

#include <pthread.h>

#include "schema/base/arena.h"
#include "schema/base/hash_table.h"
#include "schema/base/vec.h"

enum { NAME_SHARDS = 32 };

struct name {
    const char *text;
    uint32_t size;
    uint32_t file, line;
    uint32_t rank; /* set it to 1 to have the name ranked */
};

struct name_shard {
    pthread_mutex_t lock;
    hash_index index;
    VEC(struct name) names;
    struct arena texts;
    uint64_t text_size; /* with those that were refused */
};

struct names {
    struct name_shard shards[NAME_SHARDS];
    uint64_t text_limit; /* for all shards together; 0 for none */
};

typedef VEC(struct name *) ranked_names;

void names_init(struct names *names);
void names_clear(struct names *names);

/* Whether a name was refused because of `text_limit`. Only while no thread is adding. */
bool names_over_limit(const struct names *names);

/* The name's id, or 0 when memory or `text_limit` runs out. The text is copied, up to TEXT_MAX_SIZE
 * bytes. */
uint32_t names_add(struct names *names, struct bytes text, uint32_t file, uint32_t line);

/* Only while no thread is adding. */
static inline struct name *names_get(const struct names *names, uint32_t id)
{
    return &names->shards[id % NAME_SHARDS].names.items[id / NAME_SHARDS - 1];
}

/* Append the names whose rank is not 0. */
bool names_collect(const struct names *names, ranked_names *ret);

/* Sort by text, file and line, and set each rank to its position. False when memory runs out. */
bool names_rank(ranked_names *list, unsigned threads);
