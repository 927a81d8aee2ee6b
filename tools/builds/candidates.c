#include "tools/builds/candidates.h"

#include <ctype.h>
#include <stdio.h>
#include <time.h>

#include "ingest/kernel/running.h"
#include "schema/base/path.h"
#include "schema/base/words.h"
#include "tools/builds/build_paths.h"
#include "tools/builds/notes.h"
#include "tools/builds/supply.h"

static double seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void candidates_age(struct finder *finder)
{
    if (finder->is_fresh && seconds(CLOCK_MONOTONIC) > finder->fresh_until)
        finder->is_fresh = false;
}

static void take_list(struct finder *finder)
{
    double start = seconds(CLOCK_THREAD_CPUTIME_ID);
    struct error *failure = &finder->inventory_failure;
    strings damage = {0};
    finder->inventory.damage = &damage;
    if (!inventory_take(finder->handle->engine, &finder->inventory, failure))
        inventory_clear(&finder->inventory);
    else if (damage.count)
        error_set(failure, FAULT_CORRUPT, "%s", damage.items[0]);
    else
        failure->fault = FAULT_NONE;
    finder->inventory.damage = NULL;
    strings_clear(&damage);
    finder->is_fresh = true;
    finder->fresh_until =
        seconds(CLOCK_MONOTONIC) + 10 * (seconds(CLOCK_THREAD_CPUTIME_ID) - start);
}

bool candidates_hold(const candidate_list *list, const struct build_id *id)
{
    for (size_t i = 0; i < list->count; i++)
        if (build_id_matches(id, &list->items[i].id))
            return true;
    return false;
}

struct bytes module_file_name(struct bytes path)
{
    take_through(&path, ".apk!", NULL);
    return last_part(path, '/');
}

static enum name_fit fit_file(struct bytes recorded, struct bytes path)
{
    struct bytes name = module_file_name(path), own = last_part(recorded, '/');
    if (!name.size || own.size < name.size || !bytes_equal(text_before(own, name.size), name))
        return FITS_NOT;
    struct bytes more = text_from(own, name.size);
    if (take_suffix(&more, ".debug"))
        take_suffix(&recorded, ".debug");
    /* The loader's libz.so.1 is a link to libz.so.1.2.13. */
    if (more.size)
        return text_has(name, ".so") && take_prefix(&more, ".") && more.size &&
                       isdigit(more.data[0])
                   ? FITS_SONAME
                   : FITS_NOT;
    if (bytes_equal(recorded, path))
        return FITS_PATH;
    while (take_prefix(&path, "./") || take_prefix(&path, "../") || take_prefix(&path, "/"))
        continue;
    bool is_tail = path.size > name.size && recorded.size > path.size &&
                   recorded.data[recorded.size - path.size - 1] == '/' &&
                   bytes_equal(text_from(recorded, recorded.size - path.size), path);
    return is_tail ? FITS_TAIL : FITS_FILE_NAME;
}

/* The release in ".../modules/RELEASE/..." or ".../vmlinux-RELEASE"; empty if there is none. */
static struct bytes release_in(struct bytes path)
{
    struct bytes release = last_part(path, '/');
    take_suffix(&release, ".debug");
    bool found = take_prefix(&release, "vmlinux-") ||
                 (take_through(&path, "/modules/", NULL) && take_through(&path, "/", &release));
    return found && release.size && isdigit(release.data[0]) ? release : (struct bytes){0};
}

static bool is_kernel_file(const char *recorded, const struct module_clues *clues)
{
    struct bytes file = last_part(bytes_of_string(recorded), '/');
    if (clues->kind == MODULE_KERNEL)
        return text_is(file, KERNEL_NAME) ||
               (take_prefix(&file, "vmlinux") &&
                (!file.size || file.data[0] == '-' || text_is(file, ".debug")));
    char own[MODULE_NAME_SIZE], wanted[MODULE_NAME_SIZE];
    return (recorded[0] == '[' || text_has(file, ".ko")) &&
           !strcmp(kernel_module_name(recorded, own), kernel_module_name(clues->path, wanted));
}

static enum name_fit fit_kernel(const char *recorded, const struct module_clues *clues)
{
    if (!is_kernel_file(recorded, clues))
        return FITS_NOT;
    if (!strcmp(recorded, clues->path))
        return FITS_PATH;
    struct bytes release = release_in(bytes_of_string(recorded));
    if (!release.size || !clues->recorder || !clues->recorder->release[0])
        return FITS_FILE_NAME;
    return text_is(release, clues->recorder->release) ? FITS_PATH : FITS_NOT;
}

static enum name_fit fit_build(const struct inventory_entry *entry,
                               const struct module_clues *clues)
{
    enum name_fit best = FITS_NOT;
    for (size_t i = 0; i < entry->paths.count; i++) {
        const char *recorded = entry->paths.items[i];
        enum name_fit fit = clues->kind == MODULE_FILE
                                ? fit_file(bytes_of_string(recorded), bytes_of_string(clues->path))
                                : fit_kernel(recorded, clues);
        best = MAX(best, fit);
    }
    return best;
}

/* A log asks for each frame, so a file is read once for each time that it is written. */
static bool describe_present(struct finder *finder, const struct module_clues *clues,
                             const char *location, const struct stat *status, bool stores,
                             struct candidate *ret, struct error *error)
{
    const uint64_t key[] = {status->st_dev, status->st_ino, (uint64_t)status->st_ctim.tv_sec,
                            (uint64_t)status->st_ctim.tv_nsec, stores};
    struct build_id *known;
    bool is_new;
    if (!finder_remember(finder, (struct bytes){(const uint8_t *)key, sizeof(key)}, &known, &is_new,
                         error))
        return false;
    ret->is_stored = stores;
    if (!is_new) {
        ret->id = *known;
        return true;
    }
    const char *name = clues->kind == MODULE_FILE ? clues->path : location;
    struct identified_file file;
    if (!identify_file(location, &file))
        return true;
    ret->id = file.record.id;
    memcpy(ret->arch, file.record.arch, sizeof(ret->arch));
    if (stores && !supply_file(finder, location, name, &ret->id, error))
        return false;
    *known = ret->id;
    return true;
}

static bool find_present(struct finder *finder, const struct module_clues *clues,
                         int64_t stores_until, struct candidate *ret, struct error *error)
{
    *ret = (struct candidate){.fit = FITS_AS_PRESENT};
    if (!strcmp(clues->path, VDSO_NAME)) {
        ret->date = time(NULL);
        running_vdso_id(&ret->id);
        return true;
    }
    strings paths = {0};
    bool ok = paths_by_name(finder, clues, &paths) || fail_nomem(error);
    for (size_t i = 0; ok && i < paths.count && !ret->id.size; i++) {
        struct stat status;
        if (stat(paths.items[i], &status) || !S_ISREG(status.st_mode))
            continue;
        ret->date = status.st_mtim.tv_sec;
        ret->written = nanoseconds_of(status.st_mtim);
        bool stores = stores_until && ret->written <= stores_until;
        ok = describe_present(finder, clues, paths.items[i], &status, stores, ret, error);
    }
    strings_clear(&paths);
    return ok;
}

static bool recall_once(struct finder *finder, const char *path, struct error *error)
{
    const char *name = (const char *)module_file_name(bytes_of_string(path)).data;
    struct build_id *unused;
    bool is_new;
    if (!finder_remember(finder, bytes_of_string(name), &unused, &is_new, error))
        return false;
    return !is_new || recall_cached(finder, MATCH_FILE_NAME, name, NULL, error);
}

bool candidates_find(struct finder *finder, const struct module_clues *clues, int64_t stores_until,
                     candidate_list *ret, struct error *error)
{
    struct candidate present = {0};
    if (finder_searches(finder) && !(find_present(finder, clues, stores_until, &present, error) &&
                                     recall_once(finder, clues->path, error)))
        return false;
    if (!finder->is_fresh)
        take_list(finder);
    for (size_t i = 0; i < finder->inventory.entries.count; i++) {
        const struct inventory_entry *entry = &finder->inventory.entries.items[i];
        enum name_fit fit = fit_build(entry, clues);
        if (!fit)
            continue;
        struct candidate stored = {.fit = fit, .date = entry->added, .is_stored = true};
        memcpy(stored.arch, entry->arch, sizeof(stored.arch));
        if (!build_id_parse(bytes_of_string(entry->hex_id), &stored.id))
            continue;
        if (build_id_matches(&present.id, &stored.id)) {
            stored.fit = FITS_AS_PRESENT;
            stored.written = present.written;
            present.id.size = 0;
        }
        if (!vec_push(ret, stored))
            return fail_nomem(error);
    }
    if (present.id.size && !vec_push(ret, present))
        return fail_nomem(error);
    if (finder->inventory_failure.fault)
        *error = finder->inventory_failure;
    return !finder->inventory_failure.fault;
}
