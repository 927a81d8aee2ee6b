#include "tools/builds/notes.h"

#include <inttypes.h>
#include <stdio.h>

#include "schema/archive/store.h"
#include "schema/base/hash.h"

enum { MAX_RECALLED = 32 };

bool note_of_mapping(const struct module_clues *clues, char ret[NOTE_SIZE])
{
    if (!clues->recorder || !clues->recorder->token)
        return false;
    char key[128];
    snprintf(key, sizeof(key), "%" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64,
             clues->recorder->token, clues->device, clues->inode, clues->generation);
    snprintf(ret, NOTE_SIZE, PATH_NOTE_PREFIX "%016" PRIx64 "] %s", hash64(key, strlen(key), 0),
             clues->path);
    return true;
}

void note_of_kernel_part(const struct build_id *kernel, const char *part, char ret[NOTE_SIZE])
{
    char hex[BUILD_ID_HEX_SIZE], name[MODULE_NAME_SIZE];
    snprintf(ret, NOTE_SIZE, PATH_NOTE_PREFIX "%s] [%s]", build_id_format(kernel, hex),
             kernel_module_name(part, name));
}

static bool uses_cache(const struct finder *finder)
{
    return !finder->archive;
}

/* The newest come last. */
static bool match_by_age(struct archive *archive, enum catalog_match match, const char *text,
                         build_ids *ret, struct error *error)
{
    bool present;
    build_ids all = {0};
    bool ok = archive_begin_read(archive, &present, error) &&
              (!present || catalog_match(archive, match, text, ret, error));
    if (ok && ret->count > MAX_RECALLED)
        ok = catalog_match(archive, MATCH_ALL_BY_AGE, "", &all, error);
    archive_end_read(archive);
    size_t kept = 0;
    for (size_t i = 0; i < all.count; i++)
        if (build_ids_hold(ret, ret->count, &all.items[i]))
            all.items[kept++] = all.items[i];
    for (size_t i = 0; i < kept; i++)
        ret->items[i] = all.items[i];
    free(all.items);
    return ok;
}

bool recall_cached(struct finder *finder, enum catalog_match match, const char *text,
                   build_ids *ret, struct error *error)
{
    struct cache_file file = {0};
    struct error costs_no_answer;
    build_ids ids = {0};
    if (uses_cache(finder) && cache_file_open(&file, false, &costs_no_answer))
        match_by_age(file.archive, match, text, &ids, &costs_no_answer);
    cache_file_close(&file);
    bool ok = true;
    for (size_t i = ids.count - MIN(ids.count, MAX_RECALLED); ok && i < ids.count; i++) {
        struct build_record record;
        ok = user_cache_find(&finder->cache, &ids.items[i], &record, error);
        if (ok && ret && record.layer_count && !build_ids_hold(ret, ret->count, &record.id))
            ok = vec_push(ret, record.id) || fail_nomem(error);
        finder_note_stored(finder, &ids.items[i]);
    }
    free(ids.items);
    return ok;
}

bool note_find(struct finder *finder, const char *note, struct build_id *ret, struct error *error)
{
    build_ids ids = {0};
    bool ok = recall_cached(finder, MATCH_PATH, note, &ids, error) &&
              builds_with_path(finder->handle->engine, note, &ids, error);
    ret->size = 0;
    if (ok && ids.count == 1)
        *ret = ids.items[0];
    free(ids.items);
    return ok;
}

static bool add_if_there(struct archive *archive, const char *note, const struct build_id *id,
                         struct error *error)
{
    struct build_record record;
    if (!catalog_read(archive, id, &record, error))
        return false;
    return !record.layer_count ||
           store_path(archive, id, note, PATH_DEBUG_FILE, record.added, error);
}

static bool write_note(struct archive *archive, const char *note, const struct build_id *id,
                       struct error *error)
{
    if (!archive_begin_write(archive, error))
        return false;
    return archive_end_write(archive, add_if_there(archive, note, id, error), error);
}

bool note_add(struct finder *finder, const char *note, const struct build_id *id,
              struct error *error)
{
    archives_changed(finder->handle->engine);
    if (finder->target)
        return !finder->target->archive || write_note(finder->target->archive, note, id, error);
    struct cache_file file = {0};
    struct error costs_no_answer;
    if (uses_cache(finder) && cache_file_open(&file, false, &costs_no_answer) &&
        cache_file_may_write(&file, 0))
        write_note(file.archive, note, id, &costs_no_answer);
    cache_file_close(&file);
    return true;
}
