#include "ext/engine/archive_set.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "schema/archive/folder.h"
#include "schema/base/path.h"

struct visit {
    struct archive_set *set;
    archive_visitor *visitor;
    void *context;
    struct error *error;
    file_filter *passes_over;
    bool filters;     /* the files that are being visited */
    bool met_archive; /* whether or not it could hold the build */
};

struct archive_ref archive_ref_of(const struct archive *archive)
{
    return (struct archive_ref){archive->path != NULL,
                                archive->path ? archive->path : archive->schema};
}

static void close_slot(struct open_archive *entry)
{
    archive_close(entry->archive);
    *entry = (struct open_archive){0};
}

void archive_set_release_host(struct archive_set *set)
{
    for (size_t i = 0; i < ARCHIVES_MAX_OPEN; i++)
        if (set->open[i].archive && !set->open[i].archive->path)
            close_slot(&set->open[i]);
}

void archive_set_clear(struct archive_set *set)
{
    for (size_t i = 0; i < ARCHIVES_MAX_OPEN; i++)
        close_slot(&set->open[i]);
    for (size_t i = 0; i < set->paths.count; i++) {
        free(set->paths.items[i].path);
        strings_clear(&set->paths.items[i].listing);
    }
    free(set->paths.items);
}

/* The slot that has the name, or else the one that has gone unused for longest, emptied. */
static struct open_archive *find_slot(struct archive_set *set, struct archive_ref name)
{
    struct open_archive *oldest = &set->open[0];
    for (struct open_archive *slot = oldest; slot < set->open + ARCHIVES_MAX_OPEN; slot++) {
        if (slot->archive) {
            struct archive_ref held = archive_ref_of(slot->archive);
            if (held.is_file == name.is_file && !strcmp(held.text, name.text))
                return slot;
        }
        if (slot->last_used < oldest->last_used)
            oldest = slot;
    }
    close_slot(oldest);
    return oldest;
}

const struct archive *archive_set_find_open(const struct archive_set *set, const char *path)
{
    for (size_t i = 0; i < ARCHIVES_MAX_OPEN; i++) {
        const struct archive *archive = set->open[i].archive;
        if (archive && archive->path && !strcmp(archive->path, path))
            return archive;
    }
    return NULL;
}

static bool connect_archive(struct archive_set *set, struct archive_ref name, struct archive **ret,
                            struct error *error)
{
    set->lock_wait.host = set->host;
    if (name.is_file)
        return archive_open_sharing(name.text, &set->lock_wait, ret, error);
    *ret = archive_borrow(set->host, name.text);
    if (!*ret)
        return fail_nomem(error);
    (*ret)->lock_wait = &set->lock_wait;
    return true;
}

/* With a `status`, a file that has changed since it was opened is opened again: SQLite notices
 * neither a rename over it nor a copy with the same change counter. */
static bool open_archive(struct archive_set *set, struct archive_ref name,
                         const struct stat *status, struct archive **ret, struct error *error)
{
    for (size_t i = 0; name.is_file && i < set->lent_count; i++)
        if ((*ret = set->lent[i]) && !strcmp((*ret)->path, name.text))
            return true;
    struct open_archive *slot = find_slot(set, name);
    if (status && !same_version(status, &slot->status)) {
        close_slot(slot);
        slot->status = *status;
    }
    if (!slot->archive && !connect_archive(set, name, &slot->archive, error))
        return false;
    slot->last_used = ++set->clock;
    *ret = slot->archive;
    return true;
}

bool archive_set_get(struct archive_set *set, struct archive_ref name, struct archive **ret,
                     struct error *error)
{
    return open_archive(set, name, NULL, ret, error);
}

/* `status` is that of a file that a search path leads to, and NULL for any other archive. */
static bool visit_archive(struct visit *visit, struct archive_ref name, const struct stat *status)
{
    struct archive *archive;
    if (!open_archive(visit->set, name, status, &archive, visit->error))
        return false;
    bool present;
    bool ok = archive_begin_read(archive, &present, visit->error);
    if (ok && present) {
        visit->met_archive = true;
        ok = visit->visitor(visit->context, archive, visit->error);
    } else if (ok && status) {
        ok = archive_refuse_empty(archive, visit->error);
    }
    archive_end_read(archive);
    return ok;
}

/* A second connection to a file that the host is writing would wait for it in vain. */
static bool host_has(sqlite3 *host, const struct stat *status)
{
    const char *schema;
    for (int i = 0; (schema = sqlite3_db_name(host, i)); i++) {
        const char *path = sqlite3_db_filename(host, schema);
        struct stat other;
        if (!path || !*path || stat(path, &other) || !same_file(status, &other))
            continue;
        /* After a rename over its file, the host still reads the old one. */
        int moved = 0;
        sqlite3_file_control(host, schema, SQLITE_FCNTL_HAS_MOVED, &moved);
        if (!moved)
            return true;
    }
    return false;
}

static bool visit_file(struct visit *visit, char *path, const struct stat *status)
{
    if (host_has(visit->set->host, status))
        return true;
    if (visit->filters && visit->passes_over(visit->context, path, status)) {
        visit->met_archive = true;
        return true;
    }
    return visit_archive(visit, (struct archive_ref){true, path}, status);
}

static bool visit_listing(struct visit *visit, const strings *listing)
{
    for (size_t i = 0; i < listing->count; i++) {
        char *path = listing->items[i];
        struct stat status;
        if (stat(path, &status) || !S_ISREG(status.st_mode) || visit_file(visit, path, &status))
            continue;
        if (visit->error->fault != FAULT_FORMAT || is_named_like_archive(path))
            return false;
    }
    return true;
}

/* Visit the file that is named after the id, or after the id without its padding. */
static bool visit_named(struct visit *visit, const char *directory, struct build_id id,
                        bool *ret_found)
{
    size_t shortest = MAX(build_id_unpadded_size(&id), NAMED_ID_MIN_SIZE);
    for (; id.size >= shortest; id.size--) {
        for (size_t i = 0; i < ARCHIVE_SUFFIXES; i++) {
            char hex[BUILD_ID_HEX_SIZE], path[PATH_MAX + BUILD_ID_HEX_SIZE + 16];
            snprintf(path, sizeof(path), "%s/%s%s", directory, build_id_format(&id, hex),
                     archive_suffixes[i]);
            struct stat status;
            if (!stat(path, &status) && S_ISREG(status.st_mode)) {
                *ret_found = true;
                return visit_file(visit, path, &status);
            }
        }
    }
    return true;
}

static bool refresh_listing(struct search_path *entry, const struct stat *status,
                            struct error *error)
{
    if (entry->listed && same_version(&entry->listed_status, status))
        return true;
    strings_clear(&entry->listing);
    entry->listed = false;
    if (!archive_folder_list(entry->path, false, &entry->listing, &entry->has_named, error))
        return false;
    entry->listed = stamp_is_reliable(status->st_ctim);
    entry->listed_status = *status;
    return true;
}

/* A file named after the build speaks for the whole directory, which then is never listed. */
static bool visit_directory(struct visit *visit, struct search_path *entry,
                            const struct stat *status, const struct build_id *id)
{
    bool is_go = id && build_id_is_go(id), found = false;
    if (id) {
        struct build_id name = *id;
        if (is_go)
            build_id_from_go(id, &name);
        if (!visit_named(visit, entry->path, name, &found))
            return false;
    }
    if (found)
        return true;
    if (id && !is_go) {
        if (!refresh_listing(entry, status, visit->error))
            return false;
        visit->met_archive |= entry->has_named;
        visit->filters = visit->passes_over && entry->listing.count > ARCHIVES_MAX_OPEN;
        bool ok = visit_listing(visit, &entry->listing);
        visit->filters = false;
        return ok;
    }

    strings all = {0};
    bool ok = list_archives_in(entry->path, &all, visit->error) && visit_listing(visit, &all);
    strings_clear(&all);
    return ok;
}

static bool fail_no_archive(const struct archive_set *set, struct error *error)
{
    static const char advice[] = "write ATTACH 'symbols.db' AS symbols or SELECT "
                                 "sym_open('symbols.db'), or set SYMLITE_PATH";
    if (!set->paths.count)
        return fail(error, FAULT_INVALID, "there is no archive to search: %s", advice);
    const char *path = set->paths.items[0].path;
    return fail(error, FAULT_INVALID, "there is no archive to search, since %s %s: %s", path,
                access(path, F_OK) ? "does not exist" : "holds none", advice);
}

bool archive_set_visit(struct archive_set *set, const struct build_id *id, file_filter *passes_over,
                       archive_visitor *visitor, void *context, struct error *error)
{
    struct visit visit = {set, visitor, context, error, passes_over, .filters = passes_over && !id};
    const char *schema;
    for (int i = 0; (schema = sqlite3_db_name(set->host, i)); i++)
        if (i != TEMP_SCHEMA &&
            !visit_archive(&visit, (struct archive_ref){false, (char *)schema}, NULL))
            return false;

    for (size_t i = 0; i < set->paths.count; i++) {
        struct search_path *entry = &set->paths.items[i];
        struct stat status;
        if (stat(entry->path, &status)) {
            if (errno == ENOENT || errno == ENOTDIR)
                continue;
            return fail(error, FAULT_IO, "%s: %s", entry->path, strerror(errno));
        }
        if (!(S_ISDIR(status.st_mode) ? visit_directory(&visit, entry, &status, id)
                                      : visit_file(&visit, entry->path, &status)))
            return false;
    }
    for (size_t i = 0; i < set->lent_count; i++)
        if (set->lent[i] && !visit_archive(&visit, archive_ref_of(set->lent[i]), NULL))
            return false;
    return visit.met_archive || !set->needs_archive || fail_no_archive(set, error);
}

bool archive_set_has_directory(const struct archive_set *set)
{
    struct stat status;
    for (size_t i = 0; i < set->paths.count; i++)
        if (!stat(set->paths.items[i].path, &status) && S_ISDIR(status.st_mode))
            return true;
    return false;
}

/* Paths are made absolute, so that the host may change its directory. */
static bool add_path(struct archive_set *set, const char *path, size_t length, struct error *error)
{
    char directory[PATH_MAX] = "", *absolute;
    if (path[0] != '/' && !getcwd(directory, sizeof(directory)))
        directory[0] = 0;
    if (asprintf(&absolute, "%s%s%.*s", directory, *directory ? "/" : "", (int)length, path) < 0)
        return fail_nomem(error);
    for (size_t i = 0; i < set->paths.count; i++) {
        if (!strcmp(set->paths.items[i].path, absolute)) {
            free(absolute);
            return true;
        }
    }
    if (!vec_push(&set->paths, (struct search_path){.path = absolute})) {
        free(absolute);
        return fail_nomem(error);
    }
    return true;
}

bool archive_set_add(struct archive_set *set, const char *path, struct error *error)
{
    struct stat status;
    if (stat(path, &status))
        return fail(error, FAULT_IO, "%s: cannot open the archive: %s", path, strerror(errno));
    lock_wait_renew(&set->lock_wait);
    size_t count = set->paths.count;
    if (!add_path(set, path, strlen(path), error))
        return false;
    if (set->paths.count == count || S_ISDIR(status.st_mode) || host_has(set->host, &status))
        return true;

    struct archive_ref name = {true, set->paths.items[count].path};
    struct archive *archive;
    bool present;
    if (open_archive(set, name, &status, &archive, error) &&
        archive_expect(archive, &present, error))
        return true;
    free(name.text);
    set->paths.count = count;
    return false;
}

bool archive_set_add_environment(struct archive_set *set, struct error *error)
{
    for (const char *list = secure_getenv("SYMLITE_PATH"); list && *list;) {
        size_t length = strcspn(list, ":");
        if (length && !add_path(set, list, length, error))
            return false;
        list += length + (list[length] == ':');
    }
    return true;
}
