/* symlite prune */
#include <time.h>

#include "schema/base/intern.h"
#include "tools/cli/progress.h"
#include "tools/cli/quantities.h"
#include "tools/cli/size_limit.h"
#include "tools/output/text.h"

enum { NO_LIMIT = -1 };

struct rules {
    int64_t max_age, max_size;
    uint32_t keep_last; /* 0 if it was not given */
    strings labels, kept_labels;
};

/* A candidate at one of its paths. */
struct stay {
    uint32_t path;
    int64_t time, first_block;
    size_t candidate;
};

struct stays {
    struct intern paths;
    VEC(struct stay) all;
};

static bool is_candidate(struct archive *archive, const struct rules *rules,
                         const struct build_id *id, bool *ret, struct error *error)
{
    strings labels = {0};
    bool ok = catalog_labels(archive, id, &labels, error);
    *ret = (!rules->labels.count || strings_share(&labels, &rules->labels)) &&
           !strings_share(&labels, &rules->kept_labels);
    strings_clear(&labels);
    return ok;
}

static bool is_due(const struct rules *rules, const struct build_record *record)
{
    if (rules->max_age == NO_LIMIT)
        return rules->max_size == NO_LIMIT;
    return record->added <= time(NULL) - rules->max_age;
}

struct candidate {
    struct build_id id;
    bool is_due, is_kept;
};

typedef VEC(struct candidate) candidate_list;

/* A damaged build has no age that can be trusted, so only `remove` takes it. */
static bool consider_build(struct archive *archive, const struct rules *rules,
                           const struct build_id *id, candidate_list *candidates,
                           struct error *error)
{
    struct build_record record;
    bool candidate;
    if (!catalog_read(archive, id, &record, error)) {
        if (error->fault == FAULT_CORRUPT)
            say("warning: %s; it is kept", error->message);
        return error->fault == FAULT_CORRUPT;
    }
    if (!is_candidate(archive, rules, id, &candidate, error))
        return false;
    if (candidate)
        need_memory(
            vec_push(candidates, (struct candidate){*id, .is_due = is_due(rules, &record)}));
    return true;
}

/* A debug file's path is often made of the build id, and would keep every build. So those count
 * only for a build whose binary has not come. */
static bool add_stays(struct archive *archive, const struct build_id *id, size_t candidate,
                      struct stays *stays, struct error *error)
{
    struct build_record record;
    strings paths = {0};
    bool is_new, ok = catalog_read(archive, id, &record, error) &&
                      catalog_paths_of_kind(archive, id, PATH_BINARY, &paths, error) &&
                      (paths.count || catalog_paths(archive, id, &paths, error));
    struct stay stay = {.first_block = INT64_MAX, .candidate = candidate};
    for (size_t i = 0; ok && i < record.layer_count; i++)
        stay.first_block = MIN(stay.first_block, record.layers[i].first_block);
    for (size_t i = 0; ok && i < paths.count; i++) {
        ok = catalog_path_time(archive, &record, paths.items[i], &stay.time, error);
        stay.path = intern_add(&stays->paths, bytes_of_string(paths.items[i]), &is_new);
        need_memory(stay.path && vec_push(&stays->all, stay));
    }
    strings_clear(&paths);
    return ok;
}

/* By path, and the latest first. */
static int compare_stays(const void *left, const void *right)
{
    const struct stay *a = left, *b = right;
    return COMPARE(a->path, b->path) ?: COMPARE(b->time, a->time) ?: COMPARE(b->first_block, a->first_block);
}

static bool keep_last(struct archive *archive, uint32_t wanted, candidate_list *candidates,
                      struct error *error)
{
    struct stays stays = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < candidates->count; i++) {
        size_t before = stays.all.count;
        ok = add_stays(archive, &candidates->items[i].id, i, &stays, error);
        candidates->items[i].is_kept = stays.all.count == before;
    }
    vec_sort(&stays.all, compare_stays);
    const struct stay *all = stays.all.items;
    for (size_t i = 0; i < stays.all.count; i++)
        if (i < wanted || all[i - wanted].path != all[i].path)
            candidates->items[all[i].candidate].is_kept = true;
    intern_clear(&stays.paths);
    free(stays.all.items);
    return ok;
}

/* The oldest come first. */
static bool list_candidates(struct archive *archive, const struct rules *rules, candidate_list *ret,
                            struct error *error)
{
    build_ids ids = {0};
    bool ok = catalog_match(archive, MATCH_ALL_BY_AGE, "", &ids, error);
    for (size_t i = 0; ok && i < ids.count; i++)
        ok = consider_build(archive, rules, &ids.items[i], ret, error);
    free(ids.items);
    return ok && (!rules->keep_last || keep_last(archive, rules->keep_last, ret, error));
}

/* A mistyped label would protect nothing. */
static bool check_kept_labels(const struct removal *removal, const strings *labels,
                              struct error *error)
{
    for (size_t i = 0; i < labels->count; i++) {
        bool seen;
        if (!archive_has_label(removal->archive, labels->items[i], &seen, error))
            return false;
        if (!seen)
            return fail(error, FAULT_NOT_FOUND, "%s: no build has the label '%s' of --keep-label",
                        removal->path, labels->items[i]);
    }
    return true;
}

static bool prune_to_size(struct removal *removal, const build_ids *candidates, int64_t limit,
                          struct error *error)
{
    bool is_too_large = removal->size_before > limit;
    if (!is_too_large && !removal->count)
        return true;
    removal->must_shrink = is_too_large && !removal->has_other_tables;
    int64_t size;
    if (!remove_until_it_fits(removal, candidates, limit, &size, error))
        return false;
    char text[SIZE_TEXT_SIZE];
    if (size > limit)
        say("warning: %s stays above --max-size, at %s: no other build may go", removal->path,
            format_size((uint64_t)size, text));
    return true;
}

static bool prune(struct removal *removal, const struct rules *rules, struct error *error)
{
    candidate_list candidates = {0};
    build_ids rest = {0};
    bool ok = list_candidates(removal->archive, rules, &candidates, error);
    for (size_t i = 0; ok && i < candidates.count; i++) {
        const struct candidate *candidate = &candidates.items[i];
        progress_show(basename(removal->path), "pruning", i, candidates.count);
        if (candidate->is_kept)
            continue;
        if (candidate->is_due)
            ok = removal_add(removal, &candidate->id, error);
        else
            need_memory(vec_push(&rest, candidate->id));
    }
    if (ok && rules->max_size != NO_LIMIT)
        ok = prune_to_size(removal, &rest, rules->max_size, error);
    free(candidates.items);
    free(rest.items);
    return ok;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    static const struct option options[] = {{"older-than", required_argument, NULL, 'A'},
                                            {"max-size", required_argument, NULL, 'S'},
                                            {"label", required_argument, NULL, 'L'},
                                            {"keep-label", required_argument, NULL, 'K'},
                                            {"keep-last", required_argument, NULL, 'N'},
                                            {"dry-run", no_argument, NULL, 'n'},
                                            {"json", no_argument, NULL, 'J'},
                                            HELP_OPTION,
                                            {0}};
    struct removal removal = {0};
    struct rules rules = {NO_LIMIT, .max_size = NO_LIMIT};
    for (int option; (option = next_option(verb, argc, argv, ":hn", options)) != -1;) {
        if (option == 'A')
            rules.max_age = option_age(verb, "--older-than");
        else if (option == 'S')
            rules.max_size = option_size(verb, "--max-size");
        else if (option == 'N')
            rules.keep_last = option_count(verb, "--keep-last needs a number of builds");
        else if (option == 'L' || option == 'K')
            add_label(verb, option == 'L' ? &rules.labels : &rules.kept_labels);
        else
            *(option == 'n' ? &removal.dry_run : &removal.report.json) = true;
    }
    if (argc - optind != 1)
        usage_error(verb, "prune needs one archive");
    if (rules.max_age == NO_LIMIT && rules.max_size == NO_LIMIT && !rules.labels.count &&
        !rules.keep_last)
        usage_error(verb, "prune needs --older-than, --max-size, --keep-last or --label");
    removal.path = argv[optind];

    struct error error;
    bool ok = removal_begin(&removal, &error) &&
              check_kept_labels(&removal, &rules.kept_labels, &error) &&
              prune(&removal, &rules, &error);
    strings_clear(&rules.labels);
    strings_clear(&rules.kept_labels);
    return removal_end(&removal, ok, &error);
}

const struct verb prune_verb = {
    "prune", "delete builds by age, number, label or total size",
    "usage: symlite prune [OPTION...] ARCHIVE\n\n"
    "Deletes builds and shrinks the file. A build's age counts from its latest ingest.\n\n"
    "  --older-than AGE     those older than AGE: 36h, 90d, 8w, 6mo, 2y\n"
    "  --max-size SIZE      then all but the newest that fit in SIZE: 500M, 20G, 2GiB\n"
    "  --label LABEL        only those with this label; alone, all of those\n"
    "  --keep-label LABEL   never those with this label, which some build must have\n"
    "  --keep-last N        never the N newest of each path; alone, all the others\n"
    "  -n, --dry-run        only show what would go\n"
    "  --json               one array, with an object for each build\n"
    "--label and --keep-label may be repeated.\n\n"
    "Examples:\n"
    "  symlite prune --label nightly --older-than 30d --dry-run symbols.db\n"
    "  symlite prune --keep-last 7 --keep-label release symbols.db\n"
    "  symlite prune --max-size 20G --keep-label release symbols.db\n",
    run};
