#include "ingest/ingest.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <time.h>
#include <unistd.h>

#include "ingest/binary.h"
#include "ingest/elf/identity.h"
#include "ingest/parallel.h"
#include "schema/path.h"
#include "schema/store.h"

/* Below this, starting threads costs more than they save. */
enum { PARALLEL_MIN_SIZE = 256 << 10 };

struct ingestion {
    struct ingest_target *target;
    struct job job;
    const strings *paths;
    struct binary binary;
    struct build_record identity;
    struct layer_record layer;
    struct encoded_layer encoded; /* empty if the archive seemed to have it all */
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

/* Whether the binary is worth reading. With --force, a damaged record makes it so. */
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
    *ret = record_wants(&record, &work->layer, force);
    return ok;
}

static bool write_build(struct ingestion *work, bool *ret_unread, struct error *error)
{
    struct archive *archive = work->target->archive;
    const struct ingest_options *options = work->job.options;
    const struct build_id *id = &work->identity.id;
    struct ingest_result *result = work->result;
    bool was_there;
    work->identity.added = time(NULL);
    result->outcome = INGEST_KNOWN;
    if (!store_open_build(archive, &work->identity, options->force, &result->record, &was_there,
                          error))
        return false;
    if (record_wants(&result->record, &work->layer, options->force)) {
        *ret_unread = !work->encoded.block_count;
        if (*ret_unread ||
            !store_layer(archive, &result->record, &work->layer, work->encoded.blocks, error))
            return false;
        result->outcome = was_there ? INGEST_IMPROVED : INGEST_ADDED;
        result->functions = work->encoded.function_count;
        for (size_t i = 0; i < work->encoded.block_count; i++)
            result->bytes += work->encoded.blocks[i].size;
    }
    return store_time(archive, id, work->identity.added, error) &&
           store_paths(archive, id, work->paths, work->binary.image ? PATH_BINARY : PATH_DEBUG_FILE,
                       error) &&
           store_labels(archive, id, &options->labels, error);
}

/* Another writer may have come since look_ahead(), so the choice is made again under the lock.
 * *ret_unread means that the build has gone meanwhile, and the binary must be read after all. */
static bool commit(struct ingestion *work, bool *ret_unread, struct error *error)
{
    struct archive *archive = work->target->archive;
    *ret_unread = false;
    pthread_mutex_lock(&work->target->lock);
    bool ok = archive_begin_write(archive, error) &&
              archive_end_write(archive, write_build(work, ret_unread, error), error);
    pthread_mutex_unlock(&work->target->lock);
    return ok || *ret_unread;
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

/* What could not be read was taken for zeros, so this comes before all else that can be said. */
static bool check_files(const struct ingestion *work, const struct elf_file *file,
                        struct error *error)
{
    if (!elf_file_check(file, error))
        return false;
    if (elf_file_check(work->binary.found, error))
        return true;
    error_prefix(error, "%s", work->binary.found->path);
    return false;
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
    bool unread;
    if (!identify(work, file, error) || !binary_open(&work->job, file, &work->binary, error))
        return false;
    if (work->job.options->id)
        work->identity.id = *work->job.options->id;
    work->layer = binary_survey(&work->job, &work->binary);
    if (work->binary.debug->size < PARALLEL_MIN_SIZE && file->size < PARALLEL_MIN_SIZE)
        work->job.threads = 1;
    if (!look_ahead(work, &unread, error))
        return false;
    do {
        if (unread &&
            !binary_encode(&work->job, &work->binary, &work->layer, &work->encoded, error))
            return false;
        job_progress(&work->job, "storing", 0, 1);
        if (!check_files(work, file, error) || !commit(work, &unread, error))
            return false;
    } while (unread);
    advise(work);
    return true;
}

bool ingest_elf(struct ingest_target *target, const struct elf_file *file, const char *name,
                const strings *paths, const struct ingest_options *options,
                struct ingest_result *ret, struct error *error)
{
    *ret = (struct ingest_result){0};
    unsigned threads = options->threads ? MIN(options->threads, MAX_THREADS) : core_count();
    struct ingestion work = {target, {options, name, .threads = threads}, paths, .result = ret};
    bool ok = run(&work, file, error);
    if (!ok) {
        check_files(&work, file, error);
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
