/* One layer of a build that is being read: its blocks, entries and files, through the cache. All of
 * this is for a build_reader. What it gives is NULL on failure, and else valid until the reader
 * returns, unless it is held. */
#pragma once

#include "ext/engine/engine.h"

struct view {
    struct engine *engine;
    const struct build *build;
    struct layer *layer;
};

/* Report a block that decodes but refers to what is not there. Gives NULL. */
void *view_damaged(struct view view, struct error *error);

/* Block `number` of a kind, decoded whole. */
struct block *view_block(struct view view, enum block_kind kind, uint32_t number,
                         struct error *error);

/* As little of a code block as holds an offset in it, and the offset at which that starts. */
const struct code_block *view_code_at(struct view view, uint32_t number, uint64_t offset,
                                      uint64_t *ret_start, struct error *error);

struct entry *view_load_entry(struct view view, uint32_t number, struct error *error);
const struct site *view_load_site(struct view view, uint32_t number, uint32_t site,
                                  struct entry **entry, struct error *error);
struct text *view_load_file(struct view view, uint32_t file, struct error *error);

static inline struct item_key view_key(struct view view, enum item_kind kind, uint64_t number)
{
    return (struct item_key){(uint64_t)view.layer->record.digest, number, kind};
}

static inline struct entry *view_entry(struct view view, uint32_t number, struct error *error)
{
    return entry_of(cache_find(&view.engine->cache, view_key(view, ITEM_ENTRY, number)))
               ?: view_load_entry(view, number, error);
}

/* The file must not be 0. */
static inline struct text *view_file(struct view view, uint32_t file, struct error *error)
{
    return cache_find(&view.engine->cache, view_key(view, ITEM_TEXT, file))
               ?: view_load_file(view, file, error);
}

/* The name of an entry of a block that was decoded whole. */
struct text *view_name(struct view view, const struct function *function, struct error *error);

/* A site that the stack of a row names, and its entry. */
static inline const struct site *view_site(struct view view, uint32_t number, uint32_t site,
                                           struct entry **ret_entry, struct error *error)
{
    struct entry *entry = *ret_entry =
        entry_of(cache_find(&view.engine->cache, view_key(view, ITEM_ENTRY, number)));
    if (entry && !is_long(entry->site_count) && site < entry->site_count)
        return &entry_sites(entry)[site];
    return view_load_site(view, number, site, ret_entry, error);
}
