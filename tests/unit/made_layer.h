/* Layers made from a list of keys, one function for each, and an archive in memory for them. */
#pragma once

#include "tests/unit/unit.h"

#include <stdio.h>

#include "ingest/encode/recode.h"
#include "schema/archive/store.h"

enum { MADE_MAX = 3000, MADE_SITES = SITE_GROUP + 8, MADE_NAME_SIZE = 24, FUNCTION_SIZE = 256 };

/* Its keys rise. A key gives a name, a file, a line and an address, so builds can share them. */
struct made_layer {
    uint32_t keys[MADE_MAX];
    size_t count;
    char names[MADE_MAX][MADE_NAME_SIZE], paths[MADE_MAX][MADE_NAME_SIZE];
    struct function functions[MADE_MAX], files[MADE_MAX];
    struct site sites[MADE_MAX][MADE_SITES];
    struct stored_symbol symbols[MADE_MAX];
    struct code_stretch stretches[MADE_MAX];
    keyed_blocks unwind;
    struct directory outline;
    struct layer_contents contents;
};

static inline void add_keys(struct made_layer *made, uint32_t first, uint32_t end, uint32_t step)
{
    for (uint32_t key = first; key < end; key += step) {
        assert_true(made->count < MADE_MAX);
        made->keys[made->count++] = key;
    }
}

/* Each site has one byte. The second is a call of the first function. */
static inline void read_made_rows(const void *owner, size_t stretch, row_taker *take, void *context)
{
    const struct made_layer *made = owner;
    for (uint32_t site = 0; site < made->stretches[stretch].row_count; site++)
        take(context, 1, (uint32_t[]){site, 0}, site == 1 ? 2 : 1);
}

static inline struct layer_contents *made_contents(struct made_layer *made)
{
    for (uint32_t i = 0; i < made->count; i++) {
        uint32_t key = made->keys[i], count = key % 7 ? 3 + key % 5 : MADE_SITES;
        uint64_t address = 0xffffffff80000000 + (uint64_t)key * FUNCTION_SIZE;
        made->files[i] = (struct function){
            made->paths[i], .name_size = sprintf(made->paths[i], "/src/%06u.c", key)};
        made->functions[i] =
            (struct function){made->names[i],
                              made->sites[i],
                              .name_size = sprintf(made->names[i], "_Z7f%06uv", key),
                              .site_count = count,
                              .decl_file = i + 1,
                              .decl_line = key};
        for (uint32_t k = 0; k < count; k++)
            made->sites[i][k] = (struct site){i + 1, key + k, k, 0, k == 1 ? 0 : NO_CALLEE};
        made->symbols[i] = (struct stored_symbol){address, count, i, SYMBOL_FUNCTION, 0};
        made->stretches[i] = (struct code_stretch){address, address + count, 0, i, count};
    }
    made->contents = (struct layer_contents){{made->files, made->count},
                                             {made->functions, made->count},
                                             made->symbols,
                                             made->count,
                                             made->stretches,
                                             made->count,
                                             read_made_rows,
                                             made,
                                             &made->unwind,
                                             &made->outline};
    return &made->contents;
}

static const struct build_id made_id = {.size = 8, .data = "made one"};

static inline struct archive *made_archive_open(void)
{
    sqlite3 *db;
    assert_false(sqlite3_open(":memory:", &db));
    return archive_borrow(db, "main");
}

static inline void made_archive_close(struct archive *archive)
{
    sqlite3 *db = archive->db;
    archive_close(archive);
    assert_false(sqlite3_close(db));
}

/* `archive` may be NULL. */
static inline bool made_encode(struct made_layer *made, struct archive *archive, unsigned threads,
                               struct encoded_layer *ret, struct error *error)
{
    struct job job = {&(struct ingest_options){0}, "made", threads, .archive = archive};
    *ret = (struct encoded_layer){0};
    return layer_encode(&job, made_contents(made), ret, error);
}

/* As the one layer of made_id. */
static inline void made_store(struct archive *archive, const struct encoded_layer *encoded)
{
    struct build_record record;
    struct layer_record layer = {CONTENTS_DWARF, .blocks = (int64_t)encoded->block_count};
    struct error error;
    assert_true(archive_begin_write(archive, &error));
    assert_true(catalog_read(archive, &made_id, &record, &error));
    assert_true(store_layer(archive, &record, &layer, encoded->blocks, &error));
    assert_true(archive_end_write(archive, true, &error));
}

static inline bool made_open(struct archive *archive, const struct encoded_layer *encoded,
                             struct layer_reader *ret, struct error *error)
{
    struct layer_record record = {.blocks = (int64_t)encoded->block_count};
    return layer_reader_open(archive, &made_id, &record, encoded->blocks, ret, error);
}

/* `archive` is where a base is sought. */
static inline bool made_recode(struct archive *archive, const struct encoded_layer *encoded,
                               struct encoded_layer *ret, struct error *error)
{
    struct job job = {&(struct ingest_options){0}, "made", 1, .archive = archive};
    struct layer_reader layer;
    *ret = (struct encoded_layer){0};
    bool ok = made_open(archive, encoded, &layer, error) && layer_recode(&job, &layer, ret, error);
    layer_reader_close(&layer);
    return ok;
}

static inline void assert_same_blocks(const struct encoded_layer *a, const struct encoded_layer *b)
{
    assert_int_equal(a->block_count, b->block_count);
    for (size_t i = 0; i < a->block_count; i++)
        assert_true(bytes_equal(buffer_bytes(&a->blocks[i]), buffer_bytes(&b->blocks[i])));
}
