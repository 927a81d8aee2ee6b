#include "tools/builds/finder.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "ext/query/status.h"

static bool has_bytes(const char *path)
{
    struct stat status;
    return !stat(path, &status) && status.st_size;
}

bool finder_share(struct finder *finder, struct engine *engine, struct error *error)
{
    if (!finder->target && (!finder->archive || finder->uses_debuginfod))
        user_cache_share(&finder->cache, engine);
    if (!finder->archive)
        return archives_add_environment(engine, error);
    /* A new archive is made with its first build. */
    if (finder->target && !has_bytes(finder->archive))
        return true;
    return archives_add(engine, finder->archive, error);
}

bool finder_open(struct finder *finder, struct error *error)
{
    struct symlite_options nothing = {sizeof(nothing), .flags = SYMLITE_IGNORE_PATH};
    if (!succeeded(symlite_open(NULL, &nothing, &finder->handle), error))
        return false;
    return finder_share(finder, finder->handle->engine, error);
}

static void clear(struct finder *finder)
{
    symlite_close(finder->handle);
    user_cache_clear(&finder->cache);
    machine_clear(&finder->machine);
    for (size_t i = 0; i < finder->named.count; i++)
        free(finder->named.items[i].path);
    free(finder->named.items);
    intern_clear(&finder->sought);
    free(finder->found.items);
    inventory_clear(&finder->inventory);
}

void finder_close(struct finder *finder)
{
    if (finder->rivals)
        clear(finder->rivals);
    free(finder->rivals);
    clear(finder);
}

void finder_warn(const struct finder *finder, const char *format, ...)
{
    struct error warning;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(warning.message, sizeof(warning.message), format, arguments);
    va_end(arguments);
    if (finder->events.warn)
        finder->events.warn(finder->events.context, warning.message);
}

bool finder_remember(struct finder *finder, struct bytes key, struct build_id **ret,
                     bool *ret_is_new, struct error *error)
{
    /* A log that never ends may name ever new modules. */
    enum { MAX_REMEMBERED = 16 << 10 };
    if (finder->found.count == MAX_REMEMBERED) {
        intern_clear(&finder->sought);
        finder->sought = (struct intern){0};
        finder->found.count = 0;
    }
    if (!vec_reserve(&finder->found, finder->found.count + 1))
        return fail_nomem(error);
    uint32_t number = intern_add(&finder->sought, key, ret_is_new);
    if (!number)
        return fail_nomem(error);
    if (*ret_is_new)
        finder->found.items[finder->found.count++].size = 0;
    *ret = &finder->found.items[number - 1];
    return true;
}

void finder_note_stored(struct finder *finder, const struct build_id *id)
{
    struct error met_again;
    archives_changed(finder->handle->engine);
    finder->is_fresh = finder->is_fresh && id && id->size &&
                       inventory_update(finder->handle->engine, &finder->inventory, id, &met_again);
}

bool finder_store(struct finder *finder, cache_writer *writer, void *context, struct build_id *ret,
                  struct error *error)
{
    bool ok = finder->target ? writer(context, finder->target, ret, error)
                             : user_cache_store(&finder->cache, writer, context, ret, error);
    ok = ok && (!finder->target || finder_share(finder, finder->handle->engine, error));
    finder_note_stored(finder, ok ? ret : NULL);
    return ok;
}
