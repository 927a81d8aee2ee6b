#include "tools/resolver.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ingest/elf/identity.h"
#include "ingest/ingest.h"
#include "schema/path.h"

/* Reading a file's id costs far more than a lookup, so it is kept while the file stays the same. */
struct known_file {
    struct stat status;
    struct symlite_build_id id;
};

struct resolver {
    struct symlite *shipped; /* SYMLITE_PATH alone */
    struct symlite *all;     /* and then the cache */
    char *cache_path;        /* NULL until it is needed */
    char *scratch_directory; /* holds the cache if the user has no place for one */
    VEC(struct known_file) files;
};

static bool api_failed(enum symlite_status status, struct error *error)
{
    return fail(error, (enum fault)status, "%s", symlite_error_message());
}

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
    if (resolver->scratch_directory && resolver->cache_path)
        unlink(resolver->cache_path);
    if (resolver->scratch_directory)
        rmdir(resolver->scratch_directory);
    free(resolver->scratch_directory);
    free(resolver->cache_path);
    free(resolver->files.items);
    free(resolver);
}

struct symlite *resolver_handle(const struct resolver *resolver)
{
    return resolver->all;
}

/* $XDG_CACHE_HOME/symlite or ~/.cache/symlite, made if need be. NULL if it cannot be written. */
static char *user_cache_directory(void)
{
    const char *base = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    bool has_base = base && base[0] == '/';
    char *path;
    if ((!has_base && (!home || home[0] != '/')) ||
        asprintf(&path, "%s%s/symlite/", has_base ? base : home, has_base ? "" : "/.cache") < 0)
        return NULL;
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(path, 0700);
    }
    path[strlen(path) - 1] = 0;
    if (!access(path, W_OK | X_OK))
        return path;
    free(path);
    return NULL;
}

/* Before every ingest, since users empty their caches while programs run. */
static bool place_cache(struct resolver *resolver, struct error *error)
{
    char *directory = user_cache_directory();
    if (!directory && !resolver->scratch_directory) {
        char *scratch;
        if (asprintf(&scratch, "%s/symlite-XXXXXX", temporary_directory()) < 0)
            return fail_nomem(error);
        if (!mkdtemp(scratch)) {
            error_set(error, FAULT_IO, "no place for a cache archive: %s: %s", scratch,
                      strerror(errno));
            free(scratch);
            return false;
        }
        resolver->scratch_directory = scratch;
    }
    free(resolver->cache_path);
    bool ok = asprintf(&resolver->cache_path, "%s/cache.db",
                       resolver->scratch_directory ?: directory) >= 0;
    if (!ok)
        resolver->cache_path = NULL;
    free(directory);
    return ok || fail_nomem(error);
}

/* The cache holds nothing that cannot be made again, so a damaged one is thrown away. */
static bool discard_damaged_cache(struct resolver *resolver, enum fault fault, const char *message)
{
    return (fault == FAULT_CORRUPT || fault == FAULT_FORMAT) && resolver->cache_path &&
           strstr(message, resolver->cache_path) && !unlink(resolver->cache_path);
}

bool resolver_repair(struct resolver *resolver, const struct symlite_result *result)
{
    for (size_t i = 0; i < result->error_count; i++) {
        const struct symlite_error *error = &result->errors[i];
        if (error->status == SYMLITE_UNKNOWN_BUILD ||
            discard_damaged_cache(resolver, (enum fault)error->status, error->message)) {
            resolver->files.count = 0;
            return true;
        }
    }
    return false;
}

static bool ingest_into_cache(struct resolver *resolver, const char *path, struct build_id *ret,
                              struct error *error)
{
    struct ingest_target *target = NULL;
    struct ingest_result result;
    if (!place_cache(resolver, error) ||
        !ingest_target_open(resolver->cache_path, &target, error)) {
        error_prefix(error, "%s", path);
        return false;
    }
    bool ok = ingest_file(target, path, &(struct ingest_options){0}, &result, error);
    ingest_target_close(target);
    if (!ok)
        return false;
    if (result.outcome == INGEST_COMPANION)
        return fail(error, FAULT_FORMAT, "%s: it holds no code: it is a .dwo, .dwp or dwz file",
                    path);
    *ret = result.record.id;
    enum symlite_status status = symlite_add(resolver->all, resolver->cache_path);
    return !status || api_failed(status, error);
}

/* Whether any archive of `handle` has the build, or why that cannot be told. */
static enum symlite_status holds(struct symlite *handle, const uint8_t *id, size_t size,
                                 struct error *error)
{
    struct symlite_request probe = {id, size, UINT64_MAX};
    struct symlite_result *result;
    enum symlite_status status = symlite_symbolize(handle, &probe, 1, 0, &result);
    if (status) {
        api_failed(status, error);
        return status;
    }
    if (result->error_count) {
        status = result->errors[0].status;
        error_set(error, (enum fault)status, "%s", result->errors[0].message);
    }
    symlite_result_free(result);
    return status;
}

static bool find_by_contents(struct resolver *resolver, const char *path,
                             struct symlite_build_id *ret, struct error *error)
{
    struct elf_file *file = NULL;
    struct build_record record = {0};
    bool ok = elf_file_open(path, &file, error) && elf_identify(file, &record, error);
    elf_file_close(file);
    enum symlite_status status =
        ok ? holds(resolver->shipped, record.id.data, record.id.size, error) : SYMLITE_IO;
    if (status && status != SYMLITE_UNKNOWN_BUILD) {
        error_prefix(error, "%s", path);
        return false;
    }
    if (status && !ingest_into_cache(resolver, path, &record.id, error) &&
        !(discard_damaged_cache(resolver, error->fault, error->message) &&
          ingest_into_cache(resolver, path, &record.id, error)))
        return false;
    ret->size = record.id.size;
    memcpy(ret->data, record.id.data, record.id.size);
    return true;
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
