#include "ext/api/handle.h"

#include "ext/api/last_error.h"
#include "ext/query/archives.h"
#include "ext/query/build_names.h"
#include "ext/sql/functions.h"

_Static_assert((int)SYMLITE_GONE == (int)FAULT_GONE, "status_of() relies on one order");
_Static_assert(sizeof(((struct symlite_build_id *)0)->data) == BUILD_ID_MAX_SIZE, "ids must fit");

enum symlite_status api_fail(const struct error *error)
{
    last_error_set(error->message);
    return status_of(error->fault);
}

enum symlite_status symlite_fail(enum symlite_status status, const char *message)
{
    struct error error;
    error_set(&error, (enum fault)status, "%s", message);
    return api_fail(&error);
}

bool request_key(const struct symlite_request *request, struct build_key *ret, struct error *error)
{
    if (!request->build_id)
        return fail(error, FAULT_INVALID, "the build id is NULL");
    struct value value = {SQLITE_BLOB, .bytes = {request->build_id, request->build_id_size}};
    if (request->build_id_size == SYMLITE_TEXT)
        value = (struct value){SQLITE_TEXT, .bytes = bytes_of_string(request->build_id)};
    return value_to_key(&value, ret, error);
}

const char *symlite_error_message(void)
{
    return last_error_get();
}

const char *symlite_version(void)
{
    return SYMLITE_VERSION;
}

/* A caller built against an older header passes fewer fields, and one built against a newer header
 * more, which must then be unused. */
static bool copy_options(const struct symlite_options *given, struct symlite_options *ret,
                         struct error *error)
{
    *ret = (struct symlite_options){0};
    if (!given)
        return true;
    if (given->size < sizeof(given->size))
        return fail(error, FAULT_INVALID, "set symlite_options.size to the struct's sizeof");
    memcpy(ret, given, MIN(given->size, sizeof(*ret)));
    bool unknown = ret->flags & ~SYMLITE_IGNORE_PATH;
    for (size_t i = sizeof(*ret); i < given->size; i++)
        unknown |= ((const uint8_t *)given)[i] != 0;
    return !unknown || fail(error, FAULT_INVALID, "an option is unknown to this symlite");
}

bool connection_add_functions(sqlite3 *db, struct engine **ret, struct error *error)
{
    struct engine *engine;
    if (!engine_create(db, &engine, error))
        return false;
    int code = functions_register(engine);
    engine_unref(engine);
    if (code != SQLITE_OK)
        return fail_nomem(error);
    *ret = engine;
    return true;
}

/* The connection's own schema is searched first. */
static bool take_image(sqlite3 *db, struct bytes image, struct error *error)
{
    if (!connection_take_image(db, image))
        return fail_nomem(error);
    struct archive *archive = archive_borrow(db, "main");
    bool present;
    bool ok = archive ? archive_expect(archive, &present, error) : fail_nomem(error);
    archive_close(archive);
    if (!ok)
        return false;
    /* A table of its own would hide the function of that name. */
    int found =
        sqlite3_table_column_metadata(db, "main", "symbolize", NULL, NULL, NULL, NULL, NULL, NULL);
    if (found == SQLITE_NOMEM)
        return fail_nomem(error);
    return found != SQLITE_OK ||
           fail(error, FAULT_FORMAT, "an archive in memory cannot have a table named symbolize");
}

static bool set_up(struct symlite *handle, const char *path, struct bytes image,
                   const struct symlite_options *given, struct error *error)
{
    struct symlite_options options;
    if (!copy_options(given, &options, error))
        return false;
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(":memory:", &handle->db, flags, NULL) != SQLITE_OK)
        return fail_nomem(error);
    if (image.data && !take_image(handle->db, image, error))
        return false;
    if (!connection_add_functions(handle->db, &handle->engine, error))
        return false;
    if (options.cache_bytes)
        cache_set_limit(&handle->engine->cache, options.cache_bytes);
    handle->engine->archives.host_is_private = true;
    if (path && !archives_add(handle->engine, path, error))
        return false;
    return options.flags & SYMLITE_IGNORE_PATH || archives_add_environment(handle->engine, error);
}

static enum symlite_status open_handle(const char *path, struct bytes image,
                                       const struct symlite_options *options, struct symlite **ret)
{
    struct error error;
    struct symlite *handle = calloc(1, sizeof(*handle));
    if (handle ? set_up(handle, path, image, options, &error) : fail_nomem(&error)) {
        *ret = handle;
        return SYMLITE_OK;
    }
    symlite_close(handle);
    return api_fail(&error);
}

enum symlite_status symlite_open(const char *path, const struct symlite_options *options,
                                 struct symlite **ret)
{
    return open_handle(path, (struct bytes){0}, options, ret);
}

enum symlite_status symlite_open_memory(const void *data, size_t size,
                                        const struct symlite_options *options, struct symlite **ret)
{
    return data ? open_handle(NULL, (struct bytes){data, size}, options, ret)
                : symlite_fail(SYMLITE_INVALID, "the archive's bytes are NULL");
}

enum symlite_status symlite_add(struct symlite *handle, const char *path)
{
    struct error error;
    bool ok = path ? archives_add(handle->engine, path, &error)
                   : fail(&error, FAULT_INVALID, "the path is NULL");
    return ok ? SYMLITE_OK : api_fail(&error);
}

void symlite_close(struct symlite *handle)
{
    if (!handle)
        return;
    sqlite3_finalize(handle->symbolize);
    if (handle->engine)
        archive_set_release_host(&handle->engine->archives);
    sqlite3_close(handle->db);
    free(handle);
}

enum symlite_status symlite_find_build(struct symlite *handle, const char *name, uint32_t flags,
                                       struct symlite_build_id *ret)
{
    struct error error;
    struct build_id id;
    engine_begin(handle->engine);
    bool ok = name && !(flags & ~SYMLITE_PATH_ONLY)
                  ? build_name_resolve(handle->engine, name, flags & SYMLITE_PATH_ONLY, &id, &error)
                  : fail(&error, FAULT_INVALID, "the name is NULL, or a flag is unknown");
    if (!ok)
        return api_fail(&error);
    ret->size = id.size;
    memcpy(ret->data, id.data, id.size);
    return SYMLITE_OK;
}
