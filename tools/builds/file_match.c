#include "tools/builds/file_match.h"

#include "ingest/combine/kinship.h"
#include "ingest/elf/identity.h"

struct comparison {
    struct job job;
    struct build_record identity;
    struct binary binary;
    struct layer_record layer;
    struct encoded_layer encoded;
    bool has_own_id, is_same, wants_dwarf;
};

static bool compare(void *context, struct archive *archive, struct error *error)
{
    struct comparison *work = context;
    struct build_record stored;
    if (!catalog_read(archive, &work->identity.id, &stored, error))
        return false;
    struct arrival arrival = {&work->identity, &work->layer, &work->binary.outline,
                              work->encoded.blocks, .binary = &work->binary};
    struct judgement judgement;
    if (!kinship_judge(archive, &stored, &arrival, &judgement, error))
        return false;
    work->is_same &= judgement.kinship == KIN_SAME;
    work->wants_dwarf |= judgement.wants_dwarf;
    return true;
}

/* A file that cannot be read shows nothing, which leaves only an id of its own. */
static bool give_up(struct comparison *work, const struct error *error)
{
    work->is_same &= work->has_own_id;
    return error->fault != FAULT_NOMEM;
}

static bool run(struct comparison *work, struct engine *engine, const struct elf_file *file,
                struct error *error)
{
    if (!elf_identify(file, &work->identity, error))
        return give_up(work, error);
    bool is_hashed = elf_id_is_hashed(file, &work->identity);
    work->has_own_id = !is_hashed;
    if (!binary_open(&work->job, file, &work->binary, error) ||
        !binary_describe(&work->binary, is_hashed, error))
        return give_up(work, error);
    work->layer = binary_survey(&work->job, &work->binary);
    if (!archives_visit(engine, &work->identity.id, compare, work, error))
        return false;
    if (!work->is_same || !is_hashed || !work->wants_dwarf)
        return true;
    if (!binary_encode(&work->job, &work->binary, &work->layer, &work->encoded, error))
        return give_up(work, error);
    return archives_visit(engine, &work->identity.id, compare, work, error);
}

bool file_is_stored_program(struct engine *engine, const struct elf_file *file, bool *ret,
                            struct error *error)
{
    struct comparison work = {{&(struct ingest_options){0}, file->path, .threads = 1},
                              .is_same = true};
    bool ok = run(&work, engine, file, error);
    *ret = work.is_same;
    job_finish(&work.job);
    encoded_layer_clear(&work.encoded);
    binary_close(&work.binary);
    return ok;
}
