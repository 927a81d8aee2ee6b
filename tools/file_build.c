#include "tools/file_build.h"

#include "ingest/binary.h"
#include "ingest/elf/identity.h"

struct record_search {
    const struct build_id *id;
    struct build_record *best;
};

static bool keep_richer(void *context, struct archive *archive, struct error *error)
{
    const struct record_search *search = context;
    struct build_record record;
    size_t padding;
    if (!catalog_find(archive, search->id, &record, &padding, error))
        return false;
    struct layer_record total = record_total(&record), best = record_total(search->best);
    if (record.layer_count && (!search->best->layer_count || layer_compare(&total, &best) > 0))
        *search->best = record;
    return true;
}

bool richest_record(struct engine *engine, const struct build_id *id, struct build_record *ret,
                    struct error *error)
{
    ret->layer_count = 0;
    return !engine ||
           engine_visit(engine, id, keep_richer, &(struct record_search){id, ret}, error);
}

struct input {
    const struct elf_file *file;
    const char *name;
    const struct ingest_options *options;
};

/* A debug file may have been installed since, or the same build may come unstripped. */
static bool has_more_to_tell(const struct input *input, const struct build_record *record)
{
    if (!record->layer_count)
        return true;
    struct job job = {input->options, input->name, .threads = 1};
    struct binary binary = {0};
    struct error ignored;
    bool more = true;
    if (binary_open(&job, input->file, &binary, &ignored)) {
        struct layer_record layer = binary_survey(&job, &binary);
        more = record_wants(record, &layer, false);
    }
    job_finish(&job);
    binary_close(&binary);
    return more;
}

static bool ingest_input(void *context, struct ingest_target *target, struct build_id *ret,
                         struct error *error)
{
    const struct input *input = context;
    struct ingest_result result;
    strings paths = {0};
    bool ok =
        paths_to_record(input->name, &paths)
            ? ingest_elf(target, input->file, input->name, &paths, input->options, &result, error)
            : fail_nomem(error);
    strings_clear(&paths);
    if (!ok)
        return false;
    if (result.outcome == INGEST_COMPANION)
        return fail(error, FAULT_FORMAT, "%s: it holds no code: it is a .dwo, .dwp or dwz file",
                    input->name);
    *ret = result.record.id;
    return true;
}

static bool find_stored(struct user_cache *cache, struct engine *shipped, const struct input *input,
                        struct build_record *ret, struct error *error)
{
    struct build_record identity = {0};
    if (!elf_identify(input->file, &identity, error))
        return false;
    if (!richest_record(shipped, &identity.id, ret, error))
        return false;
    if (!has_more_to_tell(input, ret))
        return true;
    if (!user_cache_find(cache, &identity.id, ret, error))
        return false;
    if (has_more_to_tell(input, ret))
        ret->layer_count = 0;
    return true;
}

bool file_build_find(struct user_cache *cache, struct engine *shipped, const struct elf_file *file,
                     const char *name, const struct ingest_options *options, struct build_id *ret,
                     struct error *error)
{
    struct input input = {file, name, options};
    struct build_record record;
    if (!find_stored(cache, shipped, &input, &record, error)) {
        error_prefix(error, "%s", name);
        return false;
    }
    if (!record.layer_count)
        return user_cache_store(cache, ingest_input, &input, ret, error);
    *ret = record.id;
    return true;
}
