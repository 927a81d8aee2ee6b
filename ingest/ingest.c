#include "ingest/ingest.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <time.h>
#include <unistd.h>

#include "ingest/combine/admit.h"
#include "ingest/elf/identity.h"
#include "ingest/elf/open.h"
#include "ingest/parallel.h"
#include "schema/archive/store.h"
#include "schema/base/path.h"

/* Below this, starting threads costs more than they save. */
enum { PARALLEL_MIN_SIZE = 256 << 10 };

struct ingestion {
    struct ingest_target *target;
    struct job job;
    const strings *paths;
    const struct elf_file *file;
    struct binary binary;
    struct build_record identity;
    struct layer_record layer;
    struct encoded_layer encoded; /* empty if the archive seemed to have it all */
    struct admission admission;
    struct ingest_result *result;
};

/* A new archive is made late, but a mistyped directory should not wait for that to show. */
static bool check_directory(const char *path, struct error *error)
{
    char *copy = strdup(path);
    if (!copy)
        return fail_nomem(error);
    bool ok = !faccessat(AT_FDCWD, dirname(copy), W_OK | X_OK, AT_EACCESS) ||
              fail(error, FAULT_IO, "%s: cannot open the archive: %s", path, strerror(errno));
    free(copy);
    return ok;
}

bool ingest_target_open(const char *path, struct ingest_target **ret, struct error *error)
{
    struct ingest_target *target = malloc(sizeof(*target));
    if (!target)
        return fail_nomem(error);
    *target = (struct ingest_target){strdup(path), NULL, PTHREAD_MUTEX_INITIALIZER};
    bool ok = target->path || fail_nomem(error), present;
    if (ok && *path && access(path, F_OK)) {
        ok = check_directory(path, error);
    } else if (ok && (ok = archive_open(path, ARCHIVE_CREATE, &target->archive, error))) {
        ok = archive_begin_read(target->archive, &present, error);
        archive_end_read(target->archive);
    }
    if (ok)
        *ret = target;
    else
        ingest_target_close(target);
    return ok;
}

struct ingest_target *ingest_target_borrow(sqlite3 *db)
{
    struct ingest_target *target = malloc(sizeof(*target));
    if (target)
        *target =
            (struct ingest_target){NULL, archive_borrow(db, "main"), PTHREAD_MUTEX_INITIALIZER};
    if (target && target->archive)
        return target;
    free(target);
    return NULL;
}

void ingest_target_close(struct ingest_target *target)
{
    if (!target)
        return;
    archive_close(target->archive);
    free(target->path);
    free(target);
}

/* Whether the build is new, so that the binary must be read in any case. With --force, a damaged
 * record counts as none. */
static bool look_ahead(struct ingestion *work, bool *ret, struct error *error)
{
    struct ingest_target *target = work->target;
    struct build_record record = {0};
    bool present, force = work->job.options->force;
    pthread_mutex_lock(&target->lock);
    bool ok =
        target->archive || archive_open(target->path, ARCHIVE_CREATE, &target->archive, error);
    if (ok && (ok = archive_begin_read(target->archive, &present, error)) && present &&
        !catalog_read(target->archive, &work->identity.id, &record, error)) {
        ok = force && error->fault == FAULT_CORRUPT;
        record.layer_count = 0;
    }
    if (target->archive)
        archive_end_read(target->archive);
    pthread_mutex_unlock(&target->lock);
    *ret = !record.layer_count;
    return ok;
}

/* What could not be read was taken for zeros, so this comes before all else that can be said. */
static bool check_files(const struct ingestion *work, struct error *error)
{
    if (!elf_file_check(work->file, error))
        return false;
    if (!work->binary.found || elf_file_check(work->binary.found, error))
        return true;
    error_prefix(error, "%s", work->binary.found->path);
    return false;
}

static bool write_build(struct ingestion *work, struct error *error)
{
    struct archive *archive = work->target->archive;
    const struct ingest_options *options = work->job.options;
    const struct build_id *id = &work->identity.id;
    work->identity.added = time(NULL);
    struct arrival arrival = {&work->identity,      &work->layer,  &work->binary.outline,
                              work->encoded.blocks, &work->binary, work->encoded.base};
    if (!admit(archive, &arrival, 1, options->force, &work->admission, error))
        return false;
    /* Comparing it with what is stored may have read more of it. */
    if (!check_files(work, error))
        return false;
    if (work->admission.outcome == ADMIT_UNREAD)
        return true;
    return store_time(archive, id, work->identity.added, error) &&
           store_paths(archive, &work->identity, work->paths,
                       work->binary.image ? PATH_BINARY : PATH_DEBUG_FILE, error) &&
           store_labels(archive, id, &options->labels, error);
}

/* What the archive lacks is decided under the lock, since another writer may come at any time. */
static bool commit(struct ingestion *work, struct error *error)
{
    struct archive *archive = work->target->archive;
    pthread_mutex_lock(&work->target->lock);
    bool ok = archive_begin_write(archive, error) &&
              archive_end_write(archive, write_build(work, error), error);
    pthread_mutex_unlock(&work->target->lock);
    return ok;
}

/* A build that is there is first offered the binary's outline, which mostly settles it. */
static bool read_and_commit(struct ingestion *work, struct error *error)
{
    bool is_new;
    if (!look_ahead(work, &is_new, error))
        return false;
    if (!is_new && !commit(work, error))
        return false;
    if (!is_new && work->admission.outcome != ADMIT_UNREAD)
        return true;
    work->job.archive = work->target->archive;
    work->job.archive_lock = &work->target->lock;
    if (!binary_encode(&work->job, &work->binary, &work->layer, &work->encoded, error))
        return false;
    job_progress(&work->job, "storing", 0, 1);
    if (work->job.options->wait_to_store)
        work->job.options->wait_to_store(work->job.options->context);
    return commit(work, error);
}

static void report(struct ingestion *work)
{
    const struct admission *admission = &work->admission;
    struct ingest_result *result = work->result;
    if (admission->notice.message[0])
        job_warn(&work->job, "%s", admission->notice.message);
    result->record = admission->record;
    result->outcome = INGEST_KNOWN;
    if (admission->outcome == ADMIT_KNOWN)
        return;
    result->outcome = admission->outcome == ADMIT_ADDED ? INGEST_ADDED : INGEST_IMPROVED;
    result->functions = work->encoded.function_count;
    result->bytes = (size_t)admission->record.written;
}

/* Say which file would help, unless the archive has had it already. */
static void advise(struct ingestion *work)
{
    int64_t contents = record_total(&work->result->record).contents;
    if (!(contents & CONTENTS_DWARF) && work->binary.absence.message[0])
        job_warn(&work->job, "%s; ingest it too, or give --debug-dir, for lines and inlined calls",
                 work->binary.absence.message);
    if (!(contents & CONTENTS_SEGMENTS) && !work->binary.image &&
        work->binary.debug->header.e_type != ET_REL)
        work->result->wants_binary = true;
}

/* A debug file without an id is better kept under one of its own than lost. */
static bool identify(struct ingestion *work, const struct elf_file *file, struct error *error)
{
    if (elf_identify(file, &work->identity, error))
        return true;
    if (error->fault != FAULT_NOT_FOUND)
        return false;
    job_warn(&work->job,
             "%s, so it is stored under one of its own; for the binary's, ingest the binary whose "
             ".gnu_debuglink names it",
             error->message);
    return true;
}

static bool run(struct ingestion *work, const struct elf_file *file, struct error *error)
{
    if (file->header.e_type == ET_CORE)
        return fail(error, FAULT_FORMAT, "it is a core dump, not a binary");
    if (!elf_has_layout(file)) {
        work->result->outcome = INGEST_COMPANION;
        for (size_t i = 1; i < file->sections.count; i++)
            if (strstr(file->sections.items[i].name, "debug_"))
                return true;
        return fail(error, FAULT_FORMAT,
                    "it is an ELF file with no code, data or debug information");
    }
    if (!identify(work, file, error) || !binary_open(&work->job, file, &work->binary, error))
        return false;
    bool is_hashed = !work->job.options->id && elf_id_is_hashed(file, &work->identity);
    if (!binary_describe(&work->binary, is_hashed, error))
        return false;
    if (work->job.options->id)
        work->identity.id = *work->job.options->id;
    work->layer = binary_survey(&work->job, &work->binary);
    if (work->binary.debug->size < PARALLEL_MIN_SIZE && file->size < PARALLEL_MIN_SIZE)
        work->job.threads = 1;
    if (!read_and_commit(work, error))
        return false;
    report(work);
    advise(work);
    return true;
}

bool ingest_elf(struct ingest_target *target, const struct elf_file *file, const char *name,
                const strings *paths, const struct ingest_options *options,
                struct ingest_result *ret, struct error *error)
{
    *ret = (struct ingest_result){0};
    unsigned threads = options->threads ? MIN(options->threads, MAX_THREADS) : core_count();
    struct ingestion work = {
        target, {options, name, .threads = threads}, paths, file, .result = ret};
    bool ok = run(&work, file, error);
    if (!ok) {
        check_files(&work, error);
        error_prefix(error, "%s", name);
    }
    job_finish(&work.job);
    encoded_layer_clear(&work.encoded);
    binary_close(&work.binary);
    return ok;
}

bool paths_to_record(const char *path, strings *ret)
{
    char *absolute = path_absolute(path), *real = realpath(path, NULL);
    bool ok = absolute && strings_add(ret, "%s", absolute) &&
              (!real || !strcmp(real, absolute) || strings_add(ret, "%s", real));
    free(absolute);
    free(real);
    return ok;
}

bool ingest_file(struct ingest_target *target, const char *path,
                 const struct ingest_options *options, struct ingest_result *ret,
                 struct error *error)
{
    struct elf_file *file = NULL;
    strings paths = {0};
    bool ok =
        elf_file_open(path, &file, error) && (paths_to_record(path, &paths) || fail_nomem(error));
    if (ok)
        ok = ingest_elf(target, file, path, &paths, options, ret, error);
    else
        error_prefix(error, "%s", path);
    strings_clear(&paths);
    elf_file_close(file);
    return ok;
}
