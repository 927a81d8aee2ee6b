#include "tools/builds/finder.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "ext/query/status.h"
#include "ingest/inputs/gather.h"
#include "tools/builds/supply.h"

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

bool finder_store(struct finder *finder, cache_writer *writer, void *context, struct build_id *ret,
                  struct error *error)
{
    bool ok = finder->target ? writer(context, finder->target, ret, error)
                             : user_cache_store(&finder->cache, writer, context, ret, error);
    archives_changed(finder->handle->engine);
    finder->is_fresh = false;
    return ok && (!finder->target || finder_share(finder, finder->handle->engine, error));
}

static bool is_binary(const char *path)
{
    struct stat status;
    struct error ignored;
    bool is_elf = false;
    return !stat(path, &status) && S_ISREG(status.st_mode) &&
           starts_like_elf(path, &is_elf, &ignored) && is_elf;
}

bool finder_resolve(struct finder *finder, const char *name, struct build_id *ret,
                    struct error *error)
{
    enum { SHORTEST_WHOLE_ID = 8 };
    if (finder_searches(finder) && is_binary(name)) {
        if (!supply_file(finder, name, name, ret, error))
            return false;
        return ret->size || fail(error, FAULT_FORMAT, "%s: it cannot be ingested", name);
    }
    if (inventory_resolve(finder->handle->engine, name, false, ret, error))
        return true;
    if (error->fault == FAULT_NOT_FOUND && finder_searches(finder) && !strchr(name, '/') &&
        build_id_parse(bytes_of_string(name), ret) && ret->size >= SHORTEST_WHOLE_ID)
        return true;
    if (finder->archive && (error->fault == FAULT_NOT_FOUND || error->fault == FAULT_AMBIGUOUS))
        error_prefix(error, "%s", finder->archive);
    return false;
}

bool finder_name_module(struct finder *finder, struct bytes path, const char *build,
                        struct error *error)
{
    struct named_module named = {0};
    if (!finder_resolve(finder, build, &named.id, error))
        return false;
    named.path = strndup((const char *)path.data, path.size);
    if (named.path && vec_push(&finder->named, named))
        return true;
    free(named.path);
    return fail_nomem(error);
}
