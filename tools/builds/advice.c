#include "tools/builds/advice.h"

#include <time.h>

#include "tools/builds/build_paths.h"
#include "tools/builds/supply.h"
#include "tools/cache/file_build.h"
#include "tools/output/text.h"

enum { MAX_LISTED = 50, MAX_CONTRADICTED = 8 };

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return COMPARE(b->date, a->date) ?: COMPARE(b->arrival, a->arrival);
}

/* Dates are in seconds, and an archive numbers its blocks in the order in which they came. */
static void find_arrival(struct finder *finder, struct candidate *candidate)
{
    struct build_record record;
    struct error order_only;
    candidate->arrival = INT64_MAX;
    if (candidate->is_stored &&
        richest_record(finder->handle->engine, &candidate->id, &record, &order_only) &&
        record.layer_count)
        candidate->arrival = record.layers[0].first_block;
}

static bool add_cached_by_perf(const char *path, candidate_list *ret)
{
    strings files = {0};
    bool ok = cached_by_perf_at(path, &files);
    for (size_t i = 0; ok && i < files.count; i++) {
        struct stat status;
        struct identified_file file;
        if (stat(files.items[i], &status) || !identify_file(files.items[i], &file) ||
            candidates_hold(ret, &file.record.id))
            continue;
        ok = vec_push(ret,
                      (struct candidate){file.record.id, FITS_PATH, .date = status.st_mtim.tv_sec});
    }
    strings_clear(&files);
    return ok;
}

bool advice_candidates(struct finder *finder, const struct module_clues *clues, candidate_list *ret,
                       struct error *error)
{
    bool ok = candidates_find(finder, clues, 0, ret, error);
    if (ok && finder_searches(finder))
        ok = add_cached_by_perf(clues->path, ret) || fail_nomem(error);
    for (size_t i = 0; i < ret->count; i++)
        find_arrival(finder, &ret->items[i]);
    vec_sort(ret, compare_candidates);
    return ok;
}

/* As one word of a POSIX shell. */
static void put_word(struct buffer *out, const char *path, const char *id)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+,-./:=@_";
    const char *quote = path[strspn(path, plain)] ? "'" : "";
    put_text(out, quote);
    for (; *path; path++) {
        if (*path == '\'')
            put_text(out, "'\\'");
        put_u8(out, (uint8_t)*path);
    }
    put_format(out, "=%s%s", id, quote);
}

static const struct inventory_entry *entry_of(const struct finder *finder, const char *hex)
{
    for (size_t i = 0; i < finder->inventory.entries.count; i++)
        if (!strcmp(finder->inventory.entries.items[i].hex_id, hex))
            return &finder->inventory.entries.items[i];
    return NULL;
}

/* The cache's labels are its own bookkeeping. */
static bool is_cached(const struct finder *finder, const struct inventory_entry *entry)
{
    const char *archive = finder->inventory.archives.items[entry->archive];
    return finder->cache.memory && !strcmp(archive, archive_name(finder->cache.memory));
}

static void put_candidate(const struct finder *finder, const struct module_clues *clues,
                          const struct candidate *candidate, struct buffer *out)
{
    char hex[BUILD_ID_HEX_SIZE], date[32] = "";
    build_id_format(&candidate->id, hex);
    if (clues->kind == MODULE_KERNEL) {
        put_format(out, "\n  --kernel %s", hex);
    } else {
        put_text(out, "\n  --module ");
        put_word(out, clues->path, hex);
    }
    struct tm parts;
    if (gmtime_r(&(time_t){candidate->date}, &parts))
        strftime(date, sizeof(date), "%Y-%m-%d %H:%M", &parts);
    put_format(out, "  %s", date);
    const struct inventory_entry *entry = entry_of(finder, hex);
    for (size_t i = 0; entry && !is_cached(finder, entry) && i < entry->labels.count; i++)
        put_format(out, "%s%s", i ? "," : "  ", entry->labels.items[i]);
    if (candidate->fit == FITS_AS_PRESENT)
        put_text(out, "  (on this machine now)");
    else if (entry && entry->paths.count && candidate->fit < FITS_PATH)
        put_format(out, "  (%s)", entry->paths.items[0]);
}

static const char *without_candidates(const struct finder *finder, const struct module_clues *clues)
{
    if (clues->kind == MODULE_KERNEL)
        return "it has no id; ingest its vmlinux or kallsyms, and give --kernel BUILD";
    if (finder_searches(finder) && clues->path && clues->path[0] != '/')
        return "it has no id and no full path; give --module NAME=FILE";
    if (finder_searches(finder))
        return "it has no id, and this machine has no such file; give --module PATH=FILE";
    return "it has no id, and the archive has no such file; ingest it, and give --module "
           "PATH=BUILD";
}

static void put_contradicted(const struct module_clues *clues, const char *detail,
                             const candidate_list *candidates, struct buffer *out)
{
    char hex[BUILD_ID_HEX_SIZE];
    put_format(out, "wrong build for %s%s: the log's functions are not at those places in ",
               clues->path, detail);
    for (size_t i = 0; i < MIN(candidates->count, MAX_CONTRADICTED); i++)
        put_format(out, "%s%s", i ? ", " : "", build_id_format(&candidates->items[i].id, hex));
    if (candidates->count > MAX_CONTRADICTED)
        put_format(out, " and %zu more", candidates->count - MAX_CONTRADICTED);
    put_text(out, "; ingest the right one");
}

static void put_flags(const struct finder *finder, const struct module_clues *clues,
                      const candidate_list *candidates, struct buffer *out)
{
    for (size_t i = 0; i < MIN(candidates->count, MAX_LISTED); i++)
        put_candidate(finder, clues, &candidates->items[i], out);
    if (candidates->count > MAX_LISTED)
        put_format(out, "\n  and %zu older ones, which 'symlite list' shows",
                   candidates->count - MAX_LISTED);
}

void advice_put(struct finder *finder, const struct module_clues *clues, enum doubt doubt,
                const char *detail, const char *verb, struct buffer *out)
{
    candidate_list candidates = {0};
    struct error error;
    if (!advice_candidates(finder, clues, &candidates, &error))
        finder_warn(finder, "%s", error.message);
    if (!candidates.count) {
        put_format(out, "missing build for %s%s: %s", clues->path, detail,
                   without_candidates(finder, clues));
    } else if (doubt == DOUBT_CONTRADICTED) {
        put_contradicted(clues, detail, &candidates, out);
    } else {
        put_format(out,
                   doubt == DOUBT_AMBIGUOUS
                       ? "ambiguous: %s%s: several builds fit its frames; if you know which, %s:"
                       : "unknown build for %s%s: nothing shows which one ran; if you know, %s:",
                   clues->path, detail, verb);
        put_flags(finder, clues, &candidates, out);
    }
    free(candidates.items);
}
