#include "tools/cache/file_build.h"

#include <stdio.h>
#include <time.h>

#include "ingest/combine/kinship.h"
#include "ingest/elf/identity.h"
#include "ingest/elf/lazy_copy.h"
#include "schema/base/hash.h"
#include "tools/cache/cache_hints.h"

/* A smaller file is hashed in no time. A younger one could change again within its time stamp. */
enum { HINTED_MIN_SIZE = 256 << 10, HINTED_MIN_AGE = 2 };

/* A fixed build id can hide an edit that moves only lines, so the cache labels what it has read. */
#define LINES_LABEL "lines="

struct choice {
    struct user_cache *cache;
    struct engine *shipped;
    const struct elf_file *file;
    const char *name;
    struct ingest_options options;
    struct build_record identity;
    bool is_hashed; /* the file has no id of its own */

    struct buffer question; /* for hints: the files' versions, and the copies under its id */

    struct job job;
    struct binary binary;
    struct layer_record layer; /* what the file can tell */
    char lines_label[sizeof(LINES_LABEL) + 16];

    struct build_record best; /* the copy under its id that a lookup would read */
    bool best_serves;         /* that is of this file, and tells all that the file does */
    bool id_is_taken;         /* some copy would hide what the file tells */
    struct build_record seed; /* the richest shipped copy that is of this file */
    struct build_id own_id;   /* to store it under otherwise */
};

/* As the engine chooses: the richer copy, or else the earlier. */
static bool outranks(const struct build_record *record, const struct build_record *best)
{
    struct layer_record total = record_total(record), best_total = record_total(best);
    return record->layer_count && (!best->layer_count || layer_compare(&total, &best_total) > 0);
}

static bool find_copy(struct archive *archive, const struct build_id *id, struct build_record *ret,
                      struct error *error)
{
    size_t padding;
    return catalog_find(archive, id, ret, &padding, error);
}

struct record_search {
    const struct build_id *id;
    struct build_record *best;
};

static bool keep_richer(void *context, struct archive *archive, struct error *error)
{
    const struct record_search *search = context;
    struct build_record record;
    if (!find_copy(archive, search->id, &record, error))
        return false;
    if (outranks(&record, search->best))
        *search->best = record;
    return true;
}

bool richest_record(struct engine *engine, const struct build_id *id, struct build_record *ret,
                    struct error *error)
{
    ret->layer_count = 0;
    return !engine ||
           archives_visit(engine, id, keep_richer, &(struct record_search){id, ret}, error);
}

typedef bool copy_visitor(struct choice *choice, struct archive *archive,
                          const struct build_record *copy, bool is_cached, struct error *error);

struct copy_walk {
    struct choice *choice;
    copy_visitor *visitor;
    bool is_cached;
};

static bool visit_copy(void *context, struct archive *archive, struct error *error)
{
    const struct copy_walk *walk = context;
    if (!walk->is_cached && user_cache_owns(walk->choice->cache, archive))
        return true;
    struct build_record copy;
    if (!find_copy(archive, &walk->choice->identity.id, &copy, error))
        return false;
    return !copy.layer_count || walk->visitor(walk->choice, archive, &copy, walk->is_cached, error);
}

static bool visit_shipped(struct choice *choice, copy_visitor *visitor, struct error *error)
{
    struct copy_walk walk = {choice, visitor, .is_cached = false};
    return !choice->shipped ||
           archives_visit(choice->shipped, &choice->identity.id, visit_copy, &walk, error);
}

/* Every copy under the file's id, in the order in which a lookup meets them. */
static bool visit_copies(struct choice *choice, copy_visitor *visitor, struct error *error)
{
    if (!visit_shipped(choice, visitor, error))
        return false;
    struct copy_walk walk = {choice, visitor, .is_cached = true};
    return user_cache_visit(choice->cache, &choice->identity.id, visit_copy, &walk, error);
}

static bool add_to_question(struct choice *choice, struct archive *archive,
                            const struct build_record *copy, bool is_cached, struct error *error)
{
    (void)archive, (void)error;
    put_u8(&choice->question, is_cached);
    for (size_t i = 0; i < copy->layer_count; i++)
        put_uint(&choice->question, (uint64_t)copy->layers[i].digest, 8);
    return true;
}

/* A file whose version cannot be told fails the question. */
static void add_version(struct buffer *question, const struct elf_file *file)
{
    const struct stat *status =
        file->copy && file->copy->file.path ? &file->copy->file.status : NULL;
    if (!status || status->st_ctime > time(NULL) - HINTED_MIN_AGE) {
        question->failed = true;
        return;
    }
    const int64_t fields[] = {(int64_t)status->st_dev, (int64_t)status->st_ino,
                              status->st_size,         status->st_ctim.tv_sec,
                              status->st_ctim.tv_nsec, status->st_mtim.tv_sec,
                              status->st_mtim.tv_nsec};
    put_bytes(question, fields, sizeof(fields));
}

/* *ret stays empty unless an earlier start has answered the question, with a build that is there.
 */
static bool follow_hint(struct choice *choice, struct build_id *ret, struct error *error)
{
    struct build_id id;
    if (choice->question.failed || !cache_hint_get(buffer_bytes(&choice->question), &id))
        return true;
    if (!bytes_equal(build_id_bytes(&id), build_id_bytes(&choice->identity.id))) {
        struct build_record record;
        if (!user_cache_find(choice->cache, &id, &record, error))
            return false;
        if (!record.layer_count || record_total(&record).missing)
            return true;
    }
    *ret = id;
    return true;
}

/* The question ends with the debug file's version, unless no debug file could add to the record. */
static void leave_hint(const struct choice *choice, size_t size_without_debug_file,
                       const struct build_record *record, const struct build_id *id)
{
    const int64_t all = CONTENTS_DWARF | CONTENTS_LINE_TABLE | CONTENTS_INLINES | CONTENTS_SYMTAB;
    if (choice->question.failed ||
        MAX(choice->file->size, choice->binary.debug->size) < HINTED_MIN_SIZE)
        return;
    struct bytes question = buffer_bytes(&choice->question);
    /* Without an id, only a debug file can show that a record is of an earlier edit. */
    bool is_certain = !choice->is_hashed || choice->layer.contents & CONTENTS_DWARF;
    if ((record_total(record).contents & all) == all && is_certain)
        question.size = size_without_debug_file;
    cache_hint_put(question, id);
}

static void label_lines(struct choice *choice)
{
    static const char *const names[] = {"line", "line_str"};
    const struct elf_file *debug = choice->binary.debug;
    if (*choice->lines_label || !(choice->layer.contents & CONTENTS_LINE_TABLE))
        return;
    uint64_t hash = 0;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct bytes bytes = elf_section_bytes(debug, elf_debug_section(debug, names[i]));
        hash = bytes.size ? hash64(bytes.data, bytes.size, hash) : hash;
    }
    snprintf(choice->lines_label, sizeof(choice->lines_label), LINES_LABEL "%016llx",
             (unsigned long long)hash);
}

static bool has_other_lines(struct choice *choice, struct archive *archive,
                            const struct build_record *copy, bool *ret, struct error *error)
{
    strings labels = {0};
    bool ok = catalog_labels(archive, &copy->id, &labels, error);
    label_lines(choice);
    *ret = false;
    for (size_t i = 0; *choice->lines_label && i < labels.count; i++)
        if (!strncmp(labels.items[i], LINES_LABEL, strlen(LINES_LABEL)))
            *ret |= strcmp(labels.items[i], choice->lines_label) != 0;
    strings_clear(&labels);
    return ok;
}

static bool judge_copy(struct choice *choice, struct archive *archive,
                       const struct build_record *copy, bool is_cached, struct error *error)
{
    struct arrival arrival = {&choice->identity, &choice->layer, &choice->binary.outline,
                              .binary = &choice->binary};
    struct judgement judgement;
    if (!kinship_judge(archive, copy, &arrival, &judgement, error))
        return false;
    bool is_other = judgement.kinship != KIN_SAME;
    /* The user vouches for a shipped copy that nothing contradicts. Nobody does for a cached one.
     */
    if (choice->is_hashed)
        is_other |= is_cached || judgement.wants_dwarf;
    if (is_cached && !is_other && !has_other_lines(choice, archive, copy, &is_other, error))
        return false;

    if (outranks(copy, &choice->best)) {
        choice->best = *copy;
        choice->best_serves =
            !is_other && !judgement.wants_dwarf && !record_wants(copy, &choice->layer, false);
    }
    choice->id_is_taken |= is_other || (judgement.wants_dwarf && !is_cached);
    if (!is_other && !is_cached && !judgement.wants_dwarf && outranks(copy, &choice->seed))
        choice->seed = *copy;
    return true;
}

static void add_digest(void *context, struct bytes piece)
{
    uint8_t digest[HASH128_SIZE];
    hash128(piece, digest);
    put_bytes(context, digest, sizeof(digest));
}

/* A hash of everything that goes into the build. */
static bool make_own_id(struct choice *choice, struct error *error)
{
    struct buffer digests = {0};
    const struct elf_file *found = choice->binary.found;
    bool ok = elf_file_scan(choice->file, add_digest, &digests) &&
              (!found || elf_file_scan(found, add_digest, &digests));
    for (size_t i = 0; i < choice->seed.layer_count; i++)
        put_uint(&digests, (uint64_t)choice->seed.layers[i].digest, 8);
    hash128(buffer_bytes(&digests), choice->own_id.data);
    choice->own_id.size = HASH128_SIZE;
    choice->options.id = &choice->own_id;
    free(digests.data);
    return (ok && !digests.failed) || fail_nomem(error);
}

/* Find the record that answers for the file. It has no layers if the file must be read. */
static bool compare_with_copies(struct choice *choice, struct build_record *ret,
                                struct error *error)
{
    choice->layer = binary_survey(&choice->job, &choice->binary);
    if (!binary_describe(&choice->binary, choice->is_hashed, error))
        return false;
    if (!visit_copies(choice, judge_copy, error))
        return false;
    *ret = choice->best;
    if (choice->best_serves)
        return true;
    ret->layer_count = 0;
    struct layer_record seed = record_total(&choice->seed);
    if (layer_covers(&choice->layer, &seed))
        choice->seed.layer_count = 0;
    if (!choice->is_hashed && !choice->id_is_taken)
        return true;
    if (!make_own_id(choice, error) || !user_cache_find(choice->cache, &choice->own_id, ret, error))
        return false;
    if (record_wants(ret, &choice->layer, false))
        ret->layer_count = 0;
    return true;
}

/* *ret stays empty if the file must be read. */
static bool find_stored(struct choice *choice, struct build_id *ret, struct error *error)
{
    /* Ingest says what such a file is. */
    if (choice->file->header.e_type == ET_CORE || !elf_has_layout(choice->file))
        return true;
    if (!elf_identify(choice->file, &choice->identity, error))
        return false;
    choice->is_hashed = elf_id_is_hashed(choice->file, &choice->identity);
    put_u8(&choice->question, INGESTER_VERSION);
    put_u8(&choice->question, choice->options.without_dwarf);
    add_version(&choice->question, choice->file);
    if (!visit_copies(choice, add_to_question, error) || !follow_hint(choice, ret, error))
        return false;
    if (ret->size)
        return true;

    size_t size_without_debug_file = choice->question.size;
    if (!binary_open(&choice->job, choice->file, &choice->binary, error))
        return false;
    add_version(&choice->question, choice->binary.found ?: choice->file);
    if (!follow_hint(choice, ret, error))
        return false;
    if (ret->size)
        return true;

    struct build_record record;
    if (!compare_with_copies(choice, &record, error))
        return false;
    if (!elf_file_check(choice->file, error) || !elf_file_check(choice->binary.found, error))
        return false;
    if (!record.layer_count)
        return true;
    *ret = choice->best_serves ? choice->identity.id : choice->own_id;
    leave_hint(choice, size_without_debug_file, &record, ret);
    return true;
}

/* A lookup reads one copy of a build, so the cached one gets what only the shipped one has. */
static bool copy_seed(struct choice *choice, struct archive *archive,
                      const struct build_record *copy, bool is_cached, struct error *error)
{
    (void)is_cached;
    if (record_checksum(copy) != record_checksum(&choice->seed))
        return true;
    return user_cache_take(choice->cache, archive, &copy->id,
                           choice->options.id ?: &choice->identity.id, error);
}

static bool read_file(void *context, struct ingest_target *target, struct build_id *ret,
                      struct error *error)
{
    struct choice *choice = context;
    if (choice->seed.layer_count && !visit_shipped(choice, copy_seed, error))
        return false;
    label_lines(choice);
    char *label = choice->lines_label;
    choice->options.labels = (strings){&label, .count = *label && !choice->options.id};
    struct ingest_result result;
    strings paths = {0};
    bool ok = paths_to_record(choice->name, &paths)
                  ? ingest_elf(target, choice->file, choice->name, &paths, &choice->options,
                               &result, error)
                  : fail_nomem(error);
    choice->options.labels = (strings){0};
    strings_clear(&paths);
    if (!ok)
        return false;
    if (result.outcome == INGEST_COMPANION)
        return fail(error, FAULT_FORMAT, "%s: it holds no code: it is a .dwo, .dwp or dwz file",
                    choice->name);
    *ret = result.record.id;
    return true;
}

bool file_build_find(struct user_cache *cache, struct engine *shipped, const struct elf_file *file,
                     const char *name, const struct ingest_options *options, struct build_id *ret,
                     struct error *error)
{
    struct choice *choice = malloc(sizeof(*choice));
    if (!choice)
        return fail_nomem(error);
    *choice = (struct choice){cache, shipped, file, name, .options = *options};
    choice->job = (struct job){&choice->options, name, .threads = 1};
    struct build_id id = {0};
    bool ok = find_stored(choice, &id, error);
    if (!ok) {
        elf_file_check(file, error);
        error_prefix(error, "%s", name);
    } else if (!id.size) {
        ok = user_cache_store(cache, read_file, choice, &id, error);
    }
    if (ok)
        *ret = id;
    binary_close(&choice->binary);
    free(choice->question.data);
    free(choice);
    return ok;
}
