#include "ext/engine/engine.h"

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
    cache_set_limit(&(*ret)->cache, limit);
    (*ret)->generation = 1;
    (*ret)->references = 1;
    return true;
}

void engine_unref(void *pointer)
{
    struct engine *engine = pointer;
    if (!engine || --engine->references)
        return;
    cache_clear(&engine->cache);
    archive_set_clear(&engine->archives);
    name_table_clear(&engine->names);
    block_decoder_clear(&engine->decoder);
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
    bool ok = name_table_visit(&engine->names, &engine->archives, id, visitor, context, error);
    engine->reading = false;
    return ok;
}

static bool update_names(struct engine *engine, struct error *error)
{
    if (engine->names.generation == engine->generation)
        return true;
    if (!enter(engine, error))
        return false;
    bool ok = name_table_update(&engine->names, &engine->archives, error);
    engine->names.generation = ok ? engine->generation : 0;
    engine->reading = false;
    return ok;
}

bool engine_match_name(struct engine *engine, enum name_kind kind, const char *text, build_ids *ret,
                       struct error *error)
{
    bool ok = update_names(engine, error) &&
              (name_table_match(&engine->names, kind, text, ret) || fail_nomem(error));
    watch_note_work(&engine->watch);
    return ok;
}

/* The best copy so far. Each of its layers is either one of the build's or newly loaded. */
struct search {
    struct engine *engine;
    struct build *build;
    const struct build_id *id;
    struct build_record record;
    size_t padding;
    struct archive_ref archive;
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
            layer_destroy(search->layers[i]);
        search->layers[i] = NULL;
    }
    free(search->archive.text);
    search->archive.text = NULL;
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
    enum fault fault = directory_load(&search->engine->decoder.unpacker, stored,
                                      (uint64_t)record->digest, &directory, &size);
    if (fault) {
        catalog_block_error(archive, build_id_bytes(search->id), record->first_block, fault, error);
        return false;
    }
    struct layer *layer = search->layers[rank] = malloc(sizeof(*layer));
    if (!layer) {
        free(directory);
        return fail_nomem(error);
    }
    *layer = (struct layer){*record, directory, {.kind = ITEM_KINDS}, sizeof(*layer) + size};
    return true;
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
    search->archive = archive_ref_of(archive);
    if (!(search->archive.text = strdup(search->archive.text)))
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
    if (id->size && !name_table_visit(&engine->names, &engine->archives, id, consider_archive,
                                      &search, error)) {
        drop_choice(&search);
        return false;
    }
    for (size_t i = 0; i < build->layer_count; i++)
        if (!among(search.layers, search.record.layer_count, build->layers[i]))
            layer_destroy(build->layers[i]);
    free(build->archive.text);
    build->archive = search.archive;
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

struct archive *engine_archive(struct engine *engine, const struct build *build,
                               struct error *error)
{
    if (engine->locked)
        return engine->locked;
    if (!archive_set_get(&engine->archives, build->archive, &engine->locked, error))
        return NULL;
    return archive_resume_read(engine->locked, error) ? engine->locked : NULL;
}

static bool run_reader(struct engine *engine, struct build *build, build_reader *reader,
                       void *context, struct error *error)
{
    bool ok = reader(engine, build, context, error);
    if (engine->locked) {
        archive_end_read(engine->locked);
        engine->locked = NULL;
        watch_note_work(&engine->watch);
    }
    return ok;
}

static bool read_build(struct engine *engine, struct build *build, const struct build_id *id,
                       build_reader *reader, void *context, struct error *error)
{
    if (build->generation != engine->generation && !search_archives(engine, build, id, error))
        return false;
    if (run_reader(engine, build, reader, context, error))
        return true;
    /* A block that is gone may have been replaced since the search. Damage is there both times. */
    if (error->fault == FAULT_NOMEM || !search_archives(engine, build, id, error))
        return false;
    return run_reader(engine, build, reader, context, error);
}

static bool is_build(struct item *const *item, struct item_key key, struct bytes id)
{
    const struct build *build = (const struct build *)*item;
    return item_has_key(item, key) && bytes_equal((struct bytes){build->id, build->id_size}, id);
}

/* New and empty if there was none. NULL when memory runs out. */
static struct build *cached_build(struct cache *cache, const struct build_key *wanted)
{
    struct item_key key = {wanted->hash, .kind = ITEM_BUILD};
    struct bytes id = build_id_bytes(&wanted->id);
    struct build *build =
        cache_touch(hash_table_find(&cache->table, item_hash(key), is_build, key, id));
    if (build)
        return build;
    build = calloc(1, sizeof(*build) + id.size);
    if (!build)
        return NULL;
    build->id_size = id.size;
    memcpy(build->id, id.data, id.size);
    return cache_add(cache, &build->item, key, sizeof(*build) + id.size, true);
}

bool engine_read(struct engine *engine, const struct build_key *key, build_reader *reader,
                 void *context, struct error *error)
{
    struct build *build = cached_build(&engine->cache, key);
    if (!build)
        return fail_nomem(error);
    if (!enter(engine, error))
        return false;
    bool ok = read_build(engine, build, &key->id, reader, context, error);
    if (engine->cache.passing || cache_is_over(&engine->cache)) {
        item_hold(&build->item);
        cache_trim(&engine->cache);
        item_release(&build->item);
    }
    engine->reading = false;
    return ok;
}
