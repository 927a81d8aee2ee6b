#include "ext/engine/engine.h"

#include <malloc.h>

#include "ext/engine/memo.h"
#include "schema/archive/catalog.h"
#include "schema/base/hash.h"

static bool limit_from_environment(size_t *ret, struct error *error)
{
    const char *text = secure_getenv("SYMLITE_CACHE_MB");
    *ret = CACHE_DEFAULT_BYTES;
    if (!text || !*text)
        return true;
    char *end;
    unsigned long long megabytes = strtoull(text, &end, 10);
    if (*end || megabytes > SIZE_MAX >> 21)
        return fail(error, FAULT_INVALID, "SYMLITE_CACHE_MB is '%s', not a number of megabytes",
                    text);
    *ret = (size_t)megabytes << 20;
    return true;
}

bool engine_create(sqlite3 *host, struct engine **ret, struct error *error)
{
    size_t limit;
    if (!limit_from_environment(&limit, error))
        return false;
    if (!(*ret = calloc(1, sizeof(**ret))))
        return fail_nomem(error);
    (*ret)->archives.host = host;
    (*ret)->cache.limit = limit;
    (*ret)->generation = 1;
    (*ret)->references = 1;
    return true;
}

void engine_unref(void *pointer)
{
    struct engine *engine = pointer;
    if (!engine || --engine->references)
        return;
    engine_forget(engine);
    cache_clear(&engine->cache);
    archive_set_clear(&engine->archives);
    unpacker_clear(&engine->unpacker);
    free(engine);
}

void engine_refresh(struct engine *engine)
{
    engine->generation++;
}

void engine_begin(struct engine *engine)
{
    if (engine->reading)
        return;
    lock_wait_renew(&engine->archives.lock_wait);
    if (watch_sees_change(&engine->watch, &engine->archives))
        engine_refresh(engine);
}

void engine_forget(struct engine *engine)
{
    engine->cache.size -= engine->memo ? engine->memo->size : 0;
    memo_unref(engine->memo);
    engine->memo = NULL;
}

void engine_trim(struct engine *engine, const struct build *keep)
{
    enum { RELEASE_STEP = 8 << 20 };
    if (engine->cache.size <= engine->cache.limit)
        return;
    if (engine->memo && engine->memo->size > engine->cache.limit / 4)
        engine_forget(engine);
    cache_trim(&engine->cache, keep);
    /* The memo's slabs are not from the heap, so the blocks that they displace must leave it. */
    struct memo *memo = engine->memo;
    if (memo && memo->size >= memo->size_at_release + RELEASE_STEP) {
        memo->size_at_release = memo->size;
        malloc_trim(0);
    }
}

void engine_hold_host(struct engine *engine)
{
    engine->references++;
    engine->host_holders++;
}

void engine_release_host(void *pointer)
{
    struct engine *engine = pointer;
    if (!--engine->host_holders)
        archive_set_release_host(&engine->archives);
    engine_unref(engine);
}

static bool enter(struct engine *engine, struct error *error)
{
    if (engine->reading)
        return fail(error, FAULT_CORRUPT, "an archive's own tables call symlite's functions");
    engine->reading = true;
    return true;
}

bool engine_visit(struct engine *engine, const struct build_id *id, archive_visitor *visitor,
                  void *context, struct error *error)
{
    if (!enter(engine, error))
        return false;
    bool ok = archive_set_visit(&engine->archives, id, visitor, context, error);
    engine->reading = false;
    return ok;
}

static bool block_failed(const struct archive *archive, const struct build *build, int64_t block,
                         enum fault fault, struct error *error)
{
    catalog_block_error(archive, (struct bytes){build->id, build->id_size}, block, fault, error);
    return false;
}

void engine_damaged(struct engine *engine, const struct build *build, struct error *error)
{
    char hex[BUILD_ID_HEX_SIZE];
    hex_format((struct bytes){build->id, build->id_size}, hex);
    struct archive *archive;
    if (archive_set_get(&engine->archives, build->archive, &archive, error))
        error_set(error, FAULT_CORRUPT, "%s: build %s is damaged: its blocks do not fit together",
                  archive_name(archive), hex);
}

/* The best copy so far. Each of its layers is either one of the build's or newly loaded. */
struct search {
    struct engine *engine;
    struct build *build;
    const struct build_id *id;
    struct build_record record;
    size_t padding;
    struct archive_ref source;
    struct layer *layers[BUILD_MAX_LAYERS];
};

static bool among(struct layer *const *layers, size_t count, const struct layer *layer)
{
    for (size_t i = 0; i < count; i++)
        if (layers[i] == layer)
            return true;
    return false;
}

static void drop_choice(struct search *search)
{
    for (size_t i = 0; i < BUILD_MAX_LAYERS; i++) {
        if (!among(search->build->layers, search->build->layer_count, search->layers[i]))
            layer_destroy(&search->engine->cache, search->layers[i]);
        search->layers[i] = NULL;
    }
    free(search->source.text);
    search->source.text = NULL;
}

static bool load_layer(struct search *search, struct archive *archive, size_t rank,
                       struct error *error)
{
    const struct layer_record *record = &search->record.layers[rank];
    for (size_t i = 0; i < search->build->layer_count; i++) {
        struct layer *cached = search->build->layers[i];
        if (cached->record.digest == record->digest && !among(search->layers, rank, cached)) {
            search->layers[rank] = cached;
            return true;
        }
    }
    struct bytes stored;
    if (!catalog_block(archive, record->first_block, &stored, error))
        return false;
    struct directory *directory;
    size_t size;
    enum fault fault = directory_load(&search->engine->unpacker, stored, (uint64_t)record->digest,
                                      &directory, &size);
    if (fault)
        return block_failed(archive, search->build, record->first_block, fault, error);
    return (search->layers[rank] = layer_create(directory, size)) || fail_nomem(error);
}

/* An exact id beats a padded one, then the richer copy wins, then the earlier. */
static bool consider_archive(void *context, struct archive *archive, struct error *error)
{
    struct search *search = context;
    struct build_record record;
    size_t padding;
    if (!catalog_find(archive, search->id, &record, &padding, error))
        return false;
    if (!record.layer_count)
        return true;
    if (search->record.layer_count) {
        struct layer_record best = record_total(&search->record), total = record_total(&record);
        if (padding > search->padding ||
            (padding == search->padding && layer_compare(&total, &best) <= 0))
            return true;
    }
    drop_choice(search);
    search->record = record;
    search->padding = padding;
    search->source = archive_ref_of(archive);
    if (!(search->source.text = strdup(search->source.text)))
        return fail_nomem(error);
    for (size_t i = 0; i < record.layer_count; i++)
        if (!load_layer(search, archive, i, error))
            return false;
    return true;
}

static bool search_archives(struct engine *engine, struct build *build, const struct build_id *id,
                            struct error *error)
{
    struct search search = {.engine = engine, .build = build, .id = id};
    if (id->size && !archive_set_visit(&engine->archives, id, consider_archive, &search, error)) {
        drop_choice(&search);
        return false;
    }
    for (size_t i = 0; i < build->layer_count; i++)
        if (!among(search.layers, search.record.layer_count, build->layers[i]))
            layer_destroy(&engine->cache, build->layers[i]);
    free(build->archive.text);
    build->archive = search.source;
    build->layer_count = search.record.layer_count;
    build->generation = engine->generation;
    watch_note_work(&engine->watch);

    size_t size = sizeof(*build) + build->id_size;
    for (size_t i = 0; i < build->layer_count; i++) {
        build->layers[i] = search.layers[i];
        build->layers[i]->record = search.record.layers[i];
        build->signature =
            hash64(&build->layers[i]->record.digest, sizeof(int64_t), i ? build->signature : 0);
        size += build->layers[i]->size + strlen(build->archive.text);
    }
    cache_resize(&engine->cache, &build->item, size);
    return true;
}

static bool read_build(struct engine *engine, struct build *build, const struct build_id *id,
                       build_reader *reader, void *context, struct error *error)
{
    if (build->generation != engine->generation && !search_archives(engine, build, id, error))
        return false;
    if (reader(engine, build, context, error))
        return true;
    /* A block that is gone may have been replaced since the search. Damage is there both times. */
    if (error->fault == FAULT_NOMEM || !search_archives(engine, build, id, error))
        return false;
    return reader(engine, build, context, error);
}

bool engine_read(struct engine *engine, const struct build_key *key, build_reader *reader,
                 void *context, struct error *error)
{
    if (!enter(engine, error))
        return false;
    struct build *build = cache_build(&engine->cache, build_id_bytes(&key->id), key->hash);
    bool ok =
        build ? read_build(engine, build, &key->id, reader, context, error) : fail_nomem(error);
    if (engine->cache.size > engine->cache.limit)
        engine_trim(engine, build);
    engine->reading = false;
    return ok;
}

struct block *engine_load_block(struct engine *engine, const struct build *build,
                                struct layer *layer, uint32_t index, struct error *error)
{
    struct archive *archive;
    if (!archive_set_get(&engine->archives, build->archive, &archive, error))
        return NULL;
    int64_t id = layer->record.first_block + 1 + index;
    struct block *block = NULL;
    struct bytes stored;
    if (catalog_block(archive, id, &stored, error)) {
        void *decoded;
        size_t size;
        enum fault fault = directory_load_block(layer->directory, index, &engine->unpacker, stored,
                                                &decoded, &size);
        if (fault ||
            !(block = cache_add_block(&engine->cache, &layer->blocks[index], decoded, size)))
            block_failed(archive, build, id, fault ? fault : FAULT_NOMEM, error);
    }
    archive_end_read(archive);
    watch_note_work(&engine->watch);
    return block;
}
