/* What a build costs depends on how rows fall into pages, so it is found by trial. First the oldest
 * go until the rest fits. That may leave room for some of them, as when the last was large. So each
 * further trial undoes the doubtful deletions, and makes them again with some builds spared. */
#include "tools/cli/size_limit.h"

#include "tools/cli/progress.h"

/* How much a build may take less than its weight, in pages that were part empty. */
enum { ROUNDING = 8 << 10, ROUNDING_STEP = 1 << 10 };

enum fate { DOUBTFUL, ON_TRIAL, SPARED, CONDEMNED, GONE };

struct suspect {
    struct removed_build build;
    int64_t weight; /* the bytes of blocks and texts that its deletion freed */
    enum fate fate;
};

struct trials {
    struct removal *removal;
    int64_t limit;
    VEC(struct suspect) suspects; /* the oldest first */
    int64_t size;                 /* with only the spared ones */
    int64_t too_heavy;            /* no build of this weight is tried any more */
    int64_t too_large;            /* nor one that shared, and is of this size alone */
    int64_t rounding;             /* falls with each refusal, so that there are few */
    bool is_stale;                /* the transaction is that of a failed trial */
};

static int64_t text_size(const strings *texts)
{
    int64_t size = 0;
    for (size_t i = 0; i < texts->count; i++)
        size += (int64_t)strlen(texts->items[i]);
    return size;
}

static bool weigh(struct removal *removal, struct suspect *suspect, struct error *error)
{
    suspect->weight = suspect->build.bytes;
    if (removal->has_other_tables)
        return true;
    strings texts = {0};
    bool ok = catalog_paths(removal->archive, &suspect->build.id, &texts, error) &&
              catalog_labels(removal->archive, &suspect->build.id, &texts, error);
    suspect->weight += text_size(&texts);
    strings_clear(&texts);
    return ok;
}

static bool take_suspect(struct trials *trials, const struct build_id *id, struct error *error)
{
    need_memory(vec_push(&trials->suspects, (struct suspect){.fate = DOUBTFUL}));
    struct suspect *suspect = &trials->suspects.items[trials->suspects.count - 1];
    return removal_describe(trials->removal, id, &suspect->build, error) &&
           weigh(trials->removal, suspect, error) && removal_delete(trials->removal, id, error);
}

static bool delete_oldest(struct trials *trials, const build_ids *candidates, struct error *error)
{
    struct removal *removal = trials->removal;
    for (size_t i = 0; i < candidates->count; i++) {
        /* Beside a user's tables, measuring reads every row. So weights serve until they say that
         * the rest fits. */
        bool is_reckoned = removal->has_other_tables && i &&
                           (trials->size -= trials->suspects.items[i - 1].weight) > trials->limit;
        if (!is_reckoned && !removal_rough_size(removal, &trials->size, error))
            return false;
        if (trials->size <= trials->limit && !removal_size(removal, &trials->size, error))
            return false;
        if (trials->size <= trials->limit)
            return true;
        progress_show(basename(removal->path), "pruning", i, candidates->count);
        if (!take_suspect(trials, &candidates->items[i], error))
            return false;
    }
    return removal_size(removal, &trials->size, error);
}

static void change_fates(struct trials *trials, enum fate from, enum fate to)
{
    for (size_t i = 0; i < trials->suspects.count; i++)
        if (trials->suspects.items[i].fate == from)
            trials->suspects.items[i].fate = to;
}

static bool shared_blocks(const struct suspect *suspect)
{
    return suspect->build.bytes < suspect->build.bytes_alone;
}

static bool is_hopeless(const struct trials *trials, const struct suspect *suspect)
{
    return suspect->weight >= trials->too_heavy ||
           (shared_blocks(suspect) && suspect->build.bytes_alone >= trials->too_large);
}

/* Put on trial the newest that may fit together, up to `most`, and give how many they are. */
static size_t choose(struct trials *trials, size_t most)
{
    int64_t room = trials->limit - trials->size + ROUNDING;
    size_t count = 0;
    int64_t weight = 0;
    for (size_t i = trials->suspects.count; i--;) {
        struct suspect *suspect = &trials->suspects.items[i];
        if (suspect->fate != DOUBTFUL)
            continue;
        if (suspect->weight > room || is_hopeless(trials, suspect)) {
            suspect->fate = CONDEMNED;
        } else if (count < most && weight + suspect->weight <= room) {
            suspect->fate = ON_TRIAL;
            weight += suspect->weight;
            count++;
        }
    }
    return count;
}

static bool delete_all(struct trials *trials, enum fate fate, struct error *error)
{
    for (size_t i = 0; i < trials->suspects.count; i++) {
        const struct suspect *suspect = &trials->suspects.items[i];
        if (suspect->fate == fate && !removal_delete(trials->removal, &suspect->build.id, error))
            return false;
    }
    return true;
}

/* The condemned are deleted outside the savepoint, so that no later trial repeats that work. */
static bool delete_again(struct trials *trials, struct error *error)
{
    struct archive *archive = trials->removal->archive;
    archive_end_read(archive);
    if (!archive_exec(archive, "ROLLBACK TO trial; RELEASE trial", error) ||
        !delete_all(trials, CONDEMNED, error))
        return false;
    change_fates(trials, CONDEMNED, GONE);
    archive_end_read(archive);
    return archive_exec(archive, "SAVEPOINT trial", error) && delete_all(trials, DOUBTFUL, error);
}

/* One build was `excess` too much, so another has a chance only if it is about that much lighter.
 * One that shared blocks may have to keep them alone now, and says little of those that did not. */
static void refuse(struct trials *trials, int64_t excess)
{
    struct suspect *suspect = trials->suspects.items;
    while (suspect->fate != ON_TRIAL)
        suspect++;
    suspect->fate = CONDEMNED;
    if (shared_blocks(suspect)) {
        trials->too_large = suspect->build.bytes_alone - suspect->build.bytes_alone / 8;
        return;
    }
    trials->too_heavy = MIN(trials->too_heavy, suspect->weight - excess / 2 + trials->rounding);
    trials->rounding -= ROUNDING_STEP;
}

static bool spare_what_fits(struct trials *trials, struct error *error)
{
    int64_t size;
    size_t most = trials->suspects.count;
    for (size_t count; (count = choose(trials, most));) {
        if (!delete_again(trials, error) || !removal_size(trials->removal, &size, error))
            return false;
        trials->is_stale = size > trials->limit;
        if (size <= trials->limit) {
            change_fates(trials, ON_TRIAL, SPARED);
            trials->size = size;
            most = 2 * count;
        } else if (count > 1) {
            change_fates(trials, ON_TRIAL, DOUBTFUL);
            most = count / 2;
        } else {
            refuse(trials, size - trials->limit);
        }
    }
    return !trials->is_stale || delete_again(trials, error);
}

bool remove_until_it_fits(struct removal *removal, const build_ids *candidates, int64_t limit,
                          int64_t *ret_size, struct error *error)
{
    struct trials trials = {removal, limit, .too_heavy = INT64_MAX, .too_large = INT64_MAX,
                            .rounding = ROUNDING};
    archive_end_read(removal->archive);
    bool ok = archive_exec(removal->archive, "SAVEPOINT trial", error) &&
              delete_oldest(&trials, candidates, error);
    if (ok && trials.size <= limit)
        ok = spare_what_fits(&trials, error);
    for (size_t i = 0; i < trials.suspects.count; i++) {
        struct suspect *suspect = &trials.suspects.items[i];
        if (suspect->fate != SPARED)
            removal_report(removal, &suspect->build);
        free(suspect->build.path);
    }
    free(trials.suspects.items);
    *ret_size = trials.size;
    return ok;
}
