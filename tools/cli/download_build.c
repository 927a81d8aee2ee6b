#include "tools/cli/download_build.h"

#include "ext/query/archives.h"
#include "ext/query/build_names.h"
#include "schema/archive/tables.h"
#include "tools/cli/archives.h"
#include "tools/cli/download.h"

static bool resolve_in(struct archive *source, const char *name, struct build_id *ret,
                       struct error *error)
{
    struct symlite *handle = NULL;
    struct archive *const lent[ARCHIVES_MAX_LENT] = {source};
    if (!open_alone(NULL, &handle, error))
        return false;
    archives_lend(handle->engine, lent);
    bool ok = build_name_resolve(handle->engine, name, false, ret, error);
    symlite_close(handle);
    if (!ok && (error->fault == FAULT_NOT_FOUND || error->fault == FAULT_AMBIGUOUS))
        error_prefix(error, "%s", archive_name(source));
    return ok;
}

static bool read_build(struct archive *source, const struct build_id *id, struct build_copy *ret,
                       struct error *error)
{
    struct build_record record;
    size_t padding;
    bool present, ok = archive_begin_read(source, &present, error) &&
                       tables_check_keepable(source, error) &&
                       catalog_find(source, id, &record, &padding, error);
    if (ok && !record.layer_count)
        ok = fail(error, FAULT_NOT_FOUND, "%s: it is an archive without that build",
                  archive_name(source));
    ok = ok && copy_read(source, &record.id, ret, error);
    archive_end_read(source);
    return ok;
}

static bool download_from(const char *url, const char *name, struct build_copy *ret,
                          char **ret_source, struct error *error)
{
    enum { SHORTEST_ID = 8 };
    struct build_id id = {0};
    bool is_server = !is_url_of_archive(url);
    if (is_server && (!build_id_parse(bytes_of_string(name), &id) || id.size < SHORTEST_ID ||
                      build_id_is_go(&id)))
        return fail(error, FAULT_NOT_FOUND,
                    "a server can be asked only for a whole build id in hex, not for '%s'", name);
    struct archive *source = NULL;
    bool ok = download_archive(url, &id, &source, error) &&
              (is_server || resolve_in(source, name, &id, error)) &&
              read_build(source, &id, ret, error);
    if (ok)
        need_memory((*ret_source = strdup(archive_name(source))));
    else
        copy_clear(ret);
    archive_close(source);
    return ok;
}

bool download_build(const strings *urls, const char *name, struct build_copy *ret,
                    char **ret_source, struct error *error)
{
    for (size_t i = 0; i < urls->count; i++) {
        if (i && error->fault != FAULT_NOT_FOUND)
            say("warning: %s", error->message);
        if (download_from(urls->items[i], name, ret, ret_source, error))
            return true;
    }
    return false;
}
