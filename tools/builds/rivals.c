#include "tools/builds/rivals.h"

#include "ext/query/status.h"
#include "schema/base/path.h"
#include "tools/builds/supply.h"

static bool open_rivals(struct finder *finder, struct error *error)
{
    if (finder->rivals)
        return true;
    struct finder *rivals = calloc(1, sizeof(*rivals));
    if (!rivals)
        return fail_nomem(error);
    struct symlite_options nothing = {sizeof(nothing), .flags = SYMLITE_IGNORE_PATH};
    if (!succeeded(symlite_open(NULL, &nothing, &rivals->handle), error)) {
        free(rivals);
        return false;
    }
    rivals->cache.has_no_file = true;
    user_cache_share(&rivals->cache, rivals->handle->engine);
    finder->rivals = rivals;
    return true;
}

bool rival_find(struct finder *finder, const struct module_clues *clues,
                const candidate_list *known, int64_t written, struct build_id *ret,
                struct error *error)
{
    struct stat status;
    ret->size = 0;
    if (finder_searches(finder) || clues->kind != MODULE_FILE || stat(clues->path, &status) ||
        !S_ISREG(status.st_mode) || (written && nanoseconds_of(status.st_mtim) > written))
        return true;
    if (!open_rivals(finder, error))
        return false;
    const int64_t key[] = {(int64_t)status.st_dev, (int64_t)status.st_ino,
                           nanoseconds_of(status.st_ctim)};
    struct build_id *remembered;
    bool is_new;
    if (!finder_remember(finder->rivals, (struct bytes){(const uint8_t *)key, sizeof(key)},
                         &remembered, &is_new, error))
        return false;
    struct identified_file file;
    if (is_new && identify_file(clues->path, &file) && !candidates_hold(known, &file.record.id) &&
        !supply_file(finder->rivals, clues->path, clues->path, remembered, error))
        return false;
    if (!candidates_hold(known, remembered))
        *ret = *remembered;
    return true;
}
