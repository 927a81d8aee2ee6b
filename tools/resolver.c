#include "tools/resolver.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ingest/elf/identity.h"
#include "schema/path.h"
#include "tools/status.h"
#include "tools/user_cache.h"

/* Reading a file's id costs far more than a lookup, so it is kept while the file stays the same. */
struct known_file {
    struct stat status;
    struct symlite_build_id id;
};

struct resolver {
    struct symlite *shipped; /* SYMLITE_PATH alone */
    struct symlite *all;     /* and then the cache */
    struct user_cache cache;
    build_ids in_use; /* what the cache has given, and must keep */
    VEC(struct known_file) files;
};

struct resolver *resolver_create(void)
{
    struct resolver *resolver = calloc(1, sizeof(*resolver));
    if (resolver && !symlite_open(NULL, NULL, &resolver->shipped) &&
        !symlite_open(NULL, NULL, &resolver->all))
        return resolver;
    resolver_destroy(resolver);
    return NULL;
}

void resolver_destroy(struct resolver *resolver)
{
    if (!resolver)
        return;
    symlite_close(resolver->shipped);
    symlite_close(resolver->all);
    user_cache_clear(&resolver->cache);
    free(resolver->in_use.items);
    free(resolver->files.items);
    free(resolver);
}

struct symlite *resolver_handle(const struct resolver *resolver)
{
    return resolver->all;
}

bool resolver_repair(struct resolver *resolver, const struct symlite_result *result)
{
    for (size_t i = 0; i < result->error_count; i++) {
        const struct symlite_error *error = &result->errors[i];
        if (error->status == SYMLITE_UNKNOWN_BUILD ||
            user_cache_discard_damaged(&resolver->cache, (enum fault)error->status,
                                       error->message)) {
            resolver->files.count = 0;
            return true;
        }
    }
    return false;
}

/* Whether any archive of `handle` has the build, or why that cannot be told. */
static enum symlite_status holds(struct symlite *handle, const uint8_t *id, size_t size,
                                 struct error *error)
{
    struct symlite_request probe = {id, size, UINT64_MAX};
    struct symlite_result *result;
    enum symlite_status status = symlite_symbolize(handle, &probe, 1, 0, &result);
    if (!succeeded(status, error))
        return status;
    if (result->error_count) {
        status = result->errors[0].status;
        error_set(error, (enum fault)status, "%s", result->errors[0].message);
    }
    symlite_result_free(result);
    return status;
}

static bool take_from_cache(struct resolver *resolver, const char *path,
                            const struct elf_file *file, struct build_id *id, struct error *error)
{
    build_ids *in_use = &resolver->in_use;
    if (!user_cache_admit(&resolver->cache, path, file, in_use, id, error))
        return false;
    if (!build_ids_hold(in_use, in_use->count, id) && !vec_push(in_use, *id))
        return fail_nomem(error);
    return succeeded(symlite_add(resolver->all, resolver->cache.path), error);
}

static bool find_by_contents(struct resolver *resolver, const char *path,
                             struct symlite_build_id *ret, struct error *error)
{
    struct elf_file *file = NULL;
    struct build_record record = {0};
    enum symlite_status status = SYMLITE_IO;
    if (elf_file_open(path, &file, error) && elf_identify(file, &record, error))
        status = holds(resolver->shipped, record.id.data, record.id.size, error);
    bool ok = !status;
    if (status == SYMLITE_UNKNOWN_BUILD)
        ok = take_from_cache(resolver, path, file, &record.id, error) ||
             (user_cache_discard_damaged(&resolver->cache, error->fault, error->message) &&
              take_from_cache(resolver, path, file, &record.id, error));
    else if (status)
        error_prefix(error, "%s", path);
    elf_file_close(file);
    if (ok) {
        ret->size = record.id.size;
        memcpy(ret->data, record.id.data, record.id.size);
    }
    return ok;
}

bool resolver_find_id(struct resolver *resolver, const struct build_id *id, struct error *error)
{
    enum symlite_status status = holds(resolver->shipped, id->data, id->size, error);
    if (status != SYMLITE_UNKNOWN_BUILD || !user_cache_place(&resolver->cache, error) ||
        access(resolver->cache.path, F_OK))
        return !status;
    if (!succeeded(symlite_add(resolver->all, resolver->cache.path), error))
        return false;
    user_cache_touch(&resolver->cache, id);
    return !holds(resolver->all, id->data, id->size, error);
}

static bool find_by_recorded_path(struct resolver *resolver, const char *path, int cause,
                                  struct symlite_build_id *ret, struct error *error)
{
    enum symlite_status status =
        symlite_find_build(resolver->shipped, path, SYMLITE_PATH_ONLY, ret);
    if (status == SYMLITE_UNKNOWN_BUILD)
        return fail(error, FAULT_NOT_FOUND,
                    "%s: %s, and no archive of SYMLITE_PATH records that path", path,
                    strerror(cause));
    return !status || fail(error, (enum fault)status, "%s: %s", path, symlite_error_message());
}

bool resolver_find(struct resolver *resolver, const char *path, struct symlite_build_id *ret,
                   struct error *error)
{
    struct known_file file, *known = NULL;
    if (stat(path, &file.status))
        return find_by_recorded_path(resolver, path, errno, ret, error);
    for (size_t i = 0; !known && i < resolver->files.count; i++)
        if (same_file(&resolver->files.items[i].status, &file.status))
            known = &resolver->files.items[i];
    if (known && same_version(&known->status, &file.status)) {
        *ret = known->id;
        return true;
    }
    if (!find_by_contents(resolver, path, &file.id, error))
        return false;
    *ret = file.id;
    if (known)
        *known = file;
    return known || vec_push(&resolver->files, file) || fail_nomem(error);
}
