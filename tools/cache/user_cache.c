#include "tools/cache/user_cache.h"

#include <time.h>

#include "ingest/combine/admit.h"
#include "schema/archive/copy.h"
#include "schema/archive/store.h"

/* A build's time of arrival stands for its last use. It is renewed only when it is this many
 * seconds old, so that nearly every warm start only reads. */
enum { TOUCH_INTERVAL = 600 };

/* A file that was deleted or damaged is made again. */
enum { SAVE_TRIES = 3 };

void user_cache_clear(struct user_cache *cache)
{
    cache_file_close(&cache->file);
    archive_close(cache->memory);
    free(cache->in_use.items);
    *cache = (struct user_cache){0};
}

void user_cache_share(struct user_cache *cache, struct engine *engine)
{
    archives_lend(engine, cache->lent);
}

static void update_lent(struct user_cache *cache)
{
    cache->lent[0] = cache->memory;
    cache->lent[1] = cache->reads_in_place ? cache->file.archive : NULL;
}

static bool open_memory(struct user_cache *cache, struct error *error)
{
    if (cache->memory)
        return true;
    struct archive *archive = archive_borrow(NULL, "main");
    if (!archive)
        return fail_nomem(error);
    /* With a path, it owns its connection. */
    archive->path = strdup("the cache in memory");
    if (!archive->path || connection_open(NULL, true, &archive->db) != SQLITE_OK) {
        archive_close(archive);
        return fail_nomem(error);
    }
    cache->memory = archive;
    update_lent(cache);
    return true;
}

static bool read_record(struct archive *archive, const struct build_id *id,
                        struct build_record *ret, struct error *error)
{
    bool present;
    size_t padding;
    ret->layer_count = 0;
    bool ok = archive_begin_read(archive, &present, error) &&
              (!present || catalog_find(archive, id, ret, &padding, error));
    archive_end_read(archive);
    return ok;
}

/* `ret` starts zeroed, and the caller clears it. */
static bool read_build(struct archive *archive, const struct build_id *id, struct build_copy *ret,
                       struct error *error)
{
    bool present;
    bool ok = archive_begin_read(archive, &present, error) &&
              (!present || copy_read_quickly(archive, id, ret, error));
    archive_end_read(archive);
    return ok;
}

/* FAULT_AMBIGUOUS means that the archive has another program under the id. */
static bool write_build(struct archive *archive, const struct build_copy *build,
                        struct error *error)
{
    struct admission admission;
    if (!build->record.layer_count)
        return true;
    if (!archive_begin_write(archive, error))
        return false;
    return archive_end_write(archive, admit_copy(archive, build, false, &admission, error), error);
}

/* Whether `from` has a layer that `to` wants. */
static bool adds_to(const struct build_record *from, const struct build_record *to)
{
    for (size_t i = 0; i < from->layer_count; i++)
        if (record_wants(to, &from->layers[i], false))
            return true;
    return false;
}

/* Go on without the file after a failure in it. Only a lack of memory is passed on. */
static bool give_up_file(struct user_cache *cache, const struct error *cause, struct error *error)
{
    cache_file_abandon(&cache->file, cause);
    update_lent(cache);
    return cause->fault != FAULT_NOMEM || fail_nomem(error);
}

/* What this process has read stays, if the newcomer is another program or another edit. */
static bool write_to_memory(struct user_cache *cache, struct build_copy *build, struct error *error)
{
    struct build_record held;
    if (!open_memory(cache, error) || !read_record(cache->memory, &build->record.id, &held, error))
        return false;
    if (held.layer_count)
        build->record.added = held.added - 1;
    return write_build(cache->memory, build, error) || error->fault == FAULT_AMBIGUOUS;
}

/* Copy a build from the open file into memory. */
static bool load(struct user_cache *cache, const struct build_id *id, struct error *error)
{
    struct build_copy build = {0};
    struct error cause;
    bool ok = read_build(cache->file.archive, id, &build, &cause)
                  ? write_to_memory(cache, &build, error)
                  : give_up_file(cache, &cause, error);
    copy_clear(&build);
    return ok;
}

bool user_cache_take(struct user_cache *cache, struct archive *archive, const struct build_id *id,
                     const struct build_id *as, struct error *error)
{
    struct build_copy build = {0};
    bool ok = copy_read_quickly(archive, id, &build, error);
    if (!bytes_equal(build_id_bytes(id), build_id_bytes(as)))
        build.record.go_id.size = 0;
    build.record.id = *as;
    strings_clear(&build.labels);
    ok = ok && write_to_memory(cache, &build, error);
    copy_clear(&build);
    return ok;
}

void user_cache_detach(struct user_cache *cache)
{
    if (!cache->reads_in_place)
        return;
    cache->reads_in_place = false;
    struct error found_again;
    for (size_t i = 0; cache->file.archive && i < cache->in_use.count; i++)
        load(cache, &cache->in_use.items[i], &found_again);
    cache_file_close(&cache->file);
    update_lent(cache);
}

/* Open the file that is at the cache's path now. */
static bool open_file(struct user_cache *cache, bool create, struct error *cause)
{
    if (cache->has_no_file)
        return fail(cause, FAULT_NOT_FOUND, "this cache has no file");
    if (cache_file_has_moved(&cache->file)) {
        user_cache_detach(cache);
        cache_file_close(&cache->file);
    }
    bool ok = cache_file_open(&cache->file, create, cause);
    update_lent(cache);
    return ok;
}

/* The file's record of a build; without layers if there is none to be had. */
static bool consult_file(struct user_cache *cache, const struct build_id *id,
                         struct build_record *ret, struct error *error)
{
    struct error cause;
    if (open_file(cache, false, &cause) && read_record(cache->file.archive, id, ret, &cause))
        return true;
    ret->layer_count = 0;
    return give_up_file(cache, &cause, error);
}

static bool consult_memory(struct user_cache *cache, const struct build_id *id,
                           struct build_record *ret, struct error *error)
{
    ret->layer_count = 0;
    return !cache->memory || read_record(cache->memory, id, ret, error);
}

static bool note_use(struct user_cache *cache, const struct build_id *id, struct error *error)
{
    if (build_ids_hold(&cache->in_use, cache->in_use.count, id))
        return true;
    return vec_push(&cache->in_use, *id) || fail_nomem(error);
}

/* A failure here costs no answer, and the next start tries again. */
static void maintain_file(struct user_cache *cache, const struct build_record *used, int64_t limit)
{
    struct archive *archive = cache->file.archive;
    if (!archive || !cache_file_may_write(&cache->file, 0))
        return;
    struct error ignored;
    int64_t now = time(NULL);
    if (used->layer_count && used->added < now - TOUCH_INTERVAL &&
        archive_begin_write(archive, &ignored))
        archive_end_write(archive, store_time(archive, &used->id, now, &ignored), &ignored);
    cache_file_trim(&cache->file, limit, &cache->in_use, &ignored);
}

bool user_cache_find(struct user_cache *cache, const struct build_id *id, struct build_record *ret,
                     struct error *error)
{
    int64_t limit;
    struct build_record filed;
    if (!cache_file_limit(&limit, error))
        return false;
    if (!consult_file(cache, id, &filed, error) || !consult_memory(cache, id, ret, error))
        return false;
    if (cache->reads_in_place && !ret->layer_count) {
        *ret = filed;
    } else if (adds_to(&filed, ret)) {
        if (!load(cache, &filed.id, error) || !consult_memory(cache, id, ret, error))
            return false;
    }
    if (!ret->layer_count)
        return true;
    if (!note_use(cache, &ret->id, error))
        return false;
    maintain_file(cache, &filed, limit);
    return true;
}

static bool visit_archive(struct archive *archive, archive_visitor *visitor, void *context,
                          struct error *error)
{
    bool present;
    bool ok = archive_begin_read(archive, &present, error) &&
              (!present || visitor(context, archive, error));
    archive_end_read(archive);
    return ok;
}

bool user_cache_visit(struct user_cache *cache, const struct build_id *id, archive_visitor *visitor,
                      void *context, struct error *error)
{
    struct build_record found, held;
    if (!user_cache_find(cache, id, &found, error) || !consult_memory(cache, id, &held, error))
        return false;
    if (held.layer_count)
        return visit_archive(cache->memory, visitor, context, error);
    if (!found.layer_count || visit_archive(cache->file.archive, visitor, context, error))
        return true;
    user_cache_detach(cache);
    return user_cache_visit(cache, id, visitor, context, error);
}

static bool write_to_file(struct user_cache *cache, const struct build_copy *build,
                          struct error *cause)
{
    if (!open_file(cache, true, cause))
        return false;
    if (!cache_file_may_write(&cache->file, record_total(&build->record).bytes))
        return fail(cause, FAULT_IO, "%s: beyond the limit on file size", cache->file.path);
    return write_build(cache->file.archive, build, cause);
}

/* Copy a build from memory into the file, if that can be done. */
static bool save(struct user_cache *cache, const struct build_id *id, bool *ret_saved,
                 struct error *error)
{
    struct build_copy build = {0};
    bool ok = read_build(cache->memory, id, &build, error);
    *ret_saved = false;
    for (int tries = 0; ok && tries < SAVE_TRIES; tries++) {
        struct error cause;
        *ret_saved = write_to_file(cache, &build, &cause);
        if (*ret_saved || cause.fault == FAULT_AMBIGUOUS)
            break;
        /* One that is full or locked can still be read. */
        if (cause.fault == FAULT_IO && cache->file.archive && !cache_file_has_moved(&cache->file))
            break;
        ok = give_up_file(cache, &cause, error);
        user_cache_detach(cache);
    }
    copy_clear(&build);
    return ok;
}

static bool have_same_layers(const struct build_record *a, const struct build_record *b)
{
    size_t same = 0;
    while (same < MIN(a->layer_count, b->layer_count) &&
           a->layers[same].digest == b->layers[same].digest)
        same++;
    return same == a->layer_count && same == b->layer_count;
}

/* A lookup reads one copy of a build, so each must have all layers. `filed` is brought up to date.
 */
static bool exchange(struct user_cache *cache, const struct build_record *held,
                     struct build_record *filed, struct error *error)
{
    bool saved;
    if (!save(cache, &held->id, &saved, error))
        return false;
    if (!saved && filed->layer_count)
        user_cache_detach(cache); /* the file's may be another program's */
    if (!consult_file(cache, &held->id, filed, error))
        return false;
    return !adds_to(filed, held) || load(cache, &held->id, error);
}

bool user_cache_store(struct user_cache *cache, cache_writer *writer, void *context,
                      struct build_id *ret, struct error *error)
{
    int64_t limit;
    if (!cache_file_limit(&limit, error) || !open_memory(cache, error))
        return false;
    struct ingest_target target = {.archive = cache->memory, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!writer(context, &target, ret, error))
        return false;
    struct build_record held, filed;
    if (!note_use(cache, ret, error) || !consult_memory(cache, ret, &held, error))
        return false;
    if (!consult_file(cache, ret, &filed, error))
        return false;
    if (!have_same_layers(&held, &filed) && !exchange(cache, &held, &filed, error))
        return false;
    maintain_file(cache, &filed, limit);
    return true;
}
