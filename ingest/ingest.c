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

void ingest_target_close(struct ingest_target *target)
{
    if (!target)
        return;
    archive_close(target->archive);
    free(target->path);
    free(target);
}

/* With --force, a damaged record counts as none, and *ret_damaged says so. */
static bool read_record(struct ingestion *work, bool *ret_damaged, struct error *error)
{
    struct build_record *record = &work->result->record;
    *ret_damaged = false;
    if (catalog_read(work->target->archive, &work->identity.id, record, error))
        return true;
    *ret_damaged = error->fault == FAULT_CORRUPT && work->job.options->force;
    *record = work->identity;
    return *ret_damaged;
}

/* Whether the binary is worth reading. */
static bool look_ahead(struct ingestion *work, bool *ret, struct error *error)
{
    struct ingest_target *target = work->target;
    bool present = false, damaged;
    pthread_mutex_lock(&target->lock);
    bool ok =
        target->archive || archive_open(target->path, ARCHIVE_CREATE, &target->archive, error);
    if (ok) {
        ok = archive_begin_read(target->archive, &present, error) &&
             (!present || read_record(work, &damaged, error));
        archive_end_read(target->archive);
    }
    pthread_mutex_unlock(&target->lock);
    *ret = !present || record_wants(&work->result->record, &work->layer, work->job.options->force);
    return ok;
}

static bool write_layer(struct ingestion *work, bool damaged, struct error *error)
{
    struct ingest_result *result = work->result;
    struct build_record *record = &result->record;
    result->outcome = record->layer_count || damaged ? INGEST_IMPROVED : INGEST_ADDED;
    result->functions = work->encoded.function_count;
    result->rows = work->encoded.row_count;
    for (size_t i = 0; i < work->encoded.block_count; i++)
        result->bytes += work->encoded.blocks[i].size;
    memcpy(record->arch, work->identity.arch, sizeof(record->arch));
    if (work->identity.go_id.size)
        record->go_id = work->identity.go_id;
    record->added = time(NULL);
    struct archive *archive = work->target->archive;
    return (!damaged || store_drop_layers(archive, &record->id, error)) &&
           store_layer(archive, record, &work->layer, work->encoded.blocks, error);
}

static bool write_names(const struct ingestion *work, struct error *error)
{
    struct archive *archive = work->target->archive;
    const struct build_id *id = &work->identity.id;
    const strings *labels = &work->job.options->labels;
    bool ok = store_time(archive, id, time(NULL), error);
    for (size_t i = 0; ok && i < work->paths->count; i++)
        ok = store_path(archive, id, work->paths->items[i],
                        work->binary.image ? PATH_BINARY : PATH_DEBUG_FILE, error);
    for (size_t i = 0; ok && i < labels->count; i++)
        ok = store_label(archive, id, labels->items[i], error);
    return ok;
}

/* Another writer may have come since look_ahead(), so the choice is made again under the lock.
 * *ret_unread means that the build has gone meanwhile, and the binary must be read after all. */
static bool commit(struct ingestion *work, bool *ret_unread, struct error *error)
{
    struct archive *archive = work->target->archive;
    pthread_mutex_lock(&work->target->lock);
    bool damaged, ok = archive_begin_write(archive, error);
    *ret_unread = false;
    work->result->outcome = INGEST_KNOWN;
    if (ok) {
        ok = read_record(work, &damaged, error);
        if (ok && record_wants(&work->result->record, &work->layer, work->job.options->force)) {
            *ret_unread = !work->encoded.block_count;
            ok = *ret_unread || write_layer(work, damaged, error);
        }
        ok = archive_end_write(archive, ok && (*ret_unread || write_names(work, error)), error);
    }
    pthread_mutex_unlock(&work->target->lock);
    return ok;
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
    if (!elf_identify(file, &work->identity, error) ||
        !binary_open(&work->job, file, &work->binary, error))
        return false;
    work->layer = binary_survey(&work->binary);
    if (work->binary.debug->size < PARALLEL_MIN_SIZE && file->size < PARALLEL_MIN_SIZE)
        work->job.threads = 1;
    if (!look_ahead(work, &unread, error))
        return false;
    do {
        if (unread &&
            !binary_encode(&work->job, &work->binary, &work->layer, &work->encoded, error))
            return false;
        job_progress(&work->job, "storing", 0, 1);
        if (!commit(work, &unread, error))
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
    if (!ok)
        error_prefix(error, "%s", name);
    job_finish(&work.job);
    encoded_layer_clear(&work.encoded);
    binary_close(&work.binary);
    return ok;
}

static bool list_paths(const char *path, strings *ret)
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
    bool ok = elf_file_open(path, &file, error) && (list_paths(path, &paths) || fail_nomem(error));
    if (ok)
        ok = ingest_elf(target, file, path, &paths, options, ret, error);
    else
        error_prefix(error, "%s", path);
    strings_clear(&paths);
    elf_file_close(file);
    return ok;
}
