#include "tools/dropins/resolver.h"

#include <errno.h>
#include <sys/stat.h>

#include "ext/query/build_names.h"
#include "ext/query/handle.h"
#include "ingest/elf/open.h"
#include "schema/base/path.h"
#include "tools/cache/file_build.h"

/* Reading a file's id costs far more than a lookup, so it is kept while the file stays the same. */
struct known_file {
    struct stat status;
    struct symlite_build_id id;
};

struct resolver {
    struct symlite *shipped; /* SYMLITE_PATH alone */
    struct symlite *all;     /* and then the cache */
    struct user_cache cache;
    bool is_detached;
    VEC(struct known_file) files;
};

struct resolver *resolver_create(void)
{
    struct resolver *resolver = calloc(1, sizeof(*resolver));
    if (!resolver)
        return NULL;
    if (symlite_open(NULL, NULL, &resolver->shipped) || symlite_open(NULL, NULL, &resolver->all)) {
        resolver_destroy(resolver);
        return NULL;
    }
    resolver->cache.reads_in_place = true;
    user_cache_share(&resolver->cache, resolver->all->engine);
    return resolver;
}

void resolver_destroy(struct resolver *resolver)
{
    if (!resolver)
        return;
    symlite_close(resolver->shipped);
    symlite_close(resolver->all);
    user_cache_clear(&resolver->cache);
    free(resolver->files.items);
    free(resolver);
}

struct symlite *resolver_handle(const struct resolver *resolver)
{
    return resolver->all;
}

bool resolver_detach(struct resolver *resolver)
{
    if (resolver->is_detached)
        return false;
    resolver->is_detached = true;
    user_cache_detach(&resolver->cache);
    resolver->files.count = 0;
    return true;
}

bool resolver_repair(struct resolver *resolver, const struct symlite_result *result)
{
    for (size_t i = 0; i < result->error_count; i++) {
        enum symlite_status status = result->errors[i].status;
        if (status == SYMLITE_INVALID)
            continue;
        if (resolver_detach(resolver) || status == SYMLITE_UNKNOWN_BUILD) {
            resolver->files.count = 0;
            return true;
        }
    }
    return false;
}

static bool find_by_contents(struct resolver *resolver, const char *path,
                             struct symlite_build_id *ret, struct error *error)
{
    struct elf_file *file;
    if (!elf_file_open(path, &file, error)) {
        error_prefix(error, "%s", path);
        return false;
    }
    struct build_id id;
    bool ok = file_build_find(&resolver->cache, resolver->shipped->engine, file, path,
                              &(struct ingest_options){0}, &id, error);
    elf_file_close(file);
    archives_changed(resolver->all->engine); /* a build that it knows may have got richer */
    if (!ok)
        return false;
    ret->size = id.size;
    memcpy(ret->data, id.data, id.size);
    return true;
}

bool resolver_find_id(struct resolver *resolver, const struct build_id *id, struct error *error)
{
    struct build_record record;
    if (!richest_record(resolver->shipped->engine, id, &record, error))
        return false;
    if (!record.layer_count && !user_cache_find(&resolver->cache, id, &record, error))
        return false;
    return record.layer_count || fail_unknown_build(id, error);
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
