#include "tools/cli/archives.h"

#include <sys/stat.h>

#include "ext/query/build_names.h"
#include "ext/query/status.h"
#include "schema/archive/folder.h"
#include "schema/base/path.h"
#include "tools/cli/progress.h"
#include "tools/output/text.h"

/* A directory may hold other databases too. */
static bool probe(struct archive *archive, bool *ret_present, struct error *error)
{
    bool ok = archive_begin_read(archive, ret_present, error);
    if (ok && !*ret_present)
        ok = archive_refuse_empty(archive, error);
    archive_end_read(archive);
    return ok;
}

static bool handle_file(const char *path, bool in_directory, archive_handler *handler,
                        void *context, struct error *error)
{
    struct archive *archive = NULL;
    bool present = false;
    bool ok = archive_open(path, ARCHIVE_READ, &archive, error);
    if (ok)
        ok = in_directory ? probe(archive, &present, error)
                          : archive_expect(archive, &present, error);
    if (ok)
        ok = !present || handler(context, archive, error);
    else
        ok = in_directory && error->fault == FAULT_FORMAT && !is_named_like_archive(path);
    archive_close(archive);
    return ok;
}

struct dated_file {
    int64_t added, written;
    char *path;
};

static bool read_date(void *context, struct archive *archive, struct error *error)
{
    bool ok = archive_number(archive, "SELECT min(added) FROM @symlite_builds", context, error);
    archive_end_read(archive);
    return ok;
}

static int compare_dates(const void *left, const void *right)
{
    const struct dated_file *a = left, *b = right;
    return COMPARE(a->added, b->added) ?: COMPARE(a->written, b->written) ?: strcmp(a->path, b->path);
}

/* Whatever cannot be read here fails again when it is handled. */
static void sort_by_age(strings *files)
{
    struct dated_file *dated = array_create(files->count, sizeof(*dated));
    need_memory(dated);
    for (size_t i = 0; i < files->count; i++) {
        struct stat status;
        struct error ignored;
        dated[i].path = files->items[i];
        dated[i].written = stat(dated[i].path, &status) ? 0 : nanoseconds_of(status.st_mtim);
        handle_file(dated[i].path, true, read_date, &dated[i].added, &ignored);
    }
    qsort(dated, files->count, sizeof(*dated), compare_dates);
    for (size_t i = 0; i < files->count; i++)
        files->items[i] = dated[i].path;
    free(dated);
}

size_t for_each_archive(const char *path, enum file_order order, archive_handler *handler,
                        void *context)
{
    struct stat status;
    struct error error;
    if (stat(path, &status) || !S_ISDIR(status.st_mode))
        return handle_file(path, false, handler, context, &error) ? 0 : (size_t)say_error(&error);
    strings files = {0};
    size_t failures = list_archives_in(path, &files, &error) ? 0 : (size_t)say_error(&error);
    if (order == FILES_BY_AGE)
        sort_by_age(&files);
    for (size_t i = 0; i < files.count; i++)
        if (!handle_file(files.items[i], true, handler, context, &error))
            failures += (size_t)say_error(&error);
    strings_clear(&files);
    return failures;
}

bool open_alone(const char *path, struct symlite **ret, struct error *error)
{
    struct symlite_options only = {sizeof(only), .flags = SYMLITE_IGNORE_PATH};
    return succeeded(symlite_open(path, &only, ret), error);
}

bool resolve_build(struct symlite *handle, const char *path, const char *name, build_ids *ids,
                   struct error *error)
{
    struct build_id id;
    bool ok =
        build_name_resolve(handle->engine, name, false, &id, error) ||
        (error->fault == FAULT_CORRUPT && build_id_parse(bytes_of_string(name), &id) && id.size);
    if (ok)
        need_memory(vec_push(ids, id));
    else if (error->fault == FAULT_NOT_FOUND || error->fault == FAULT_AMBIGUOUS)
        error_prefix(error, "%s", path);
    return ok;
}

bool list_builds(struct archive *archive, build_ids *ret, struct error *error)
{
    bool present;
    bool ok = archive_begin_read(archive, &present, error) &&
              (!present || catalog_match(archive, MATCH_ALL, "", ret, error));
    archive_end_read(archive);
    return ok;
}

bool archive_has_label(struct archive *archive, const char *label, bool *ret, struct error *error)
{
    build_ids ids = {0};
    bool ok = catalog_match(archive, MATCH_LABEL, label, &ids, error);
    *ret = ids.count;
    free(ids.items);
    return ok;
}

static struct json *rows_of(struct build_report *report)
{
    if (!report->rows.writer)
        json_begin_rows(&report->rows, &report->out);
    return &report->rows;
}

void report_build(struct build_report *report, const struct build_id *id, const char *status,
                  const char *path, int64_t bytes, const char *problem)
{
    struct buffer *out = &report->out;
    char hex[BUILD_ID_HEX_SIZE], size[SIZE_TEXT_SIZE];
    build_id_format(id, hex);
    if (report->json) {
        struct json *json = rows_of(report);
        json_open_row(json);
        json_string(json, "build_id", hex);
        json_string(json, "status", status);
        json_string(json, "path", path);
        json_signed(json, "bytes", bytes);
        json_string(json, "error", problem);
        json_close_object(json);
        return;
    }
    put_format(out, "%s  %s  %8s  ", status, hex, bytes ? format_size((uint64_t)bytes, size) : "-");
    put_terminal_text(out, path ?: "-");
    put_u8(out, '\n');
}

void report_finish(struct build_report *report, bool discard)
{
    if (discard) {
        json_end(&report->rows);
        buffer_reset(&report->out);
    }
    if (report->json)
        json_end_rows(rows_of(report));
    need_memory(!report->out.failed);
    progress_interrupt((struct bytes){0});
    buffer_write(&report->out, stdout);
    fflush(stdout);
    free(report->out.data);
    report->out = (struct buffer){0};
}
