#include "tools/report/source_files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ingest/stable_file.h"

enum { MAX_SOURCE_SIZE = 1 << 28, READ_SIZE = 1 << 16 };

/* Without links, and with a slash at the end. */
static bool resolve_roots(const strings *roots, strings *ret, struct error *error)
{
    for (size_t i = 0; i < roots->count; i++) {
        char real[PATH_MAX];
        struct stat status;
        if (!realpath(roots->items[i], real) || stat(real, &status))
            return fail(error, FAULT_IO, "--source-root %s: %s", roots->items[i], strerror(errno));
        if (!S_ISDIR(status.st_mode))
            return fail(error, FAULT_INVALID, "--source-root %s: not a directory", roots->items[i]);
        if (!strings_add(ret, "%s/", real[1] ? real : ""))
            return fail_nomem(error);
    }
    return true;
}

/* A link may lead from one root into another. */
static bool is_inside(const strings *roots, const char *real)
{
    for (size_t i = 0; i < roots->count; i++)
        if (!strncmp(real, roots->items[i], strlen(roots->items[i])))
            return true;
    return false;
}

static bool leads_to_file(const strings *roots, const char *tail, char ret[PATH_MAX])
{
    for (size_t i = 0; i < roots->count; i++) {
        char path[PATH_MAX];
        struct stat status;
        if (snprintf(path, sizeof(path), "%s%s", roots->items[i], tail) < (int)sizeof(path) &&
            realpath(path, ret) && is_inside(roots, ret) && !stat(ret, &status) &&
            S_ISREG(status.st_mode))
            return true;
    }
    return false;
}

/* False when memory runs out. */
static bool find_source(const strings *roots, struct source_file *source)
{
    char file[PATH_MAX], real[PATH_MAX];
    if (snprintf(file, sizeof(file), "%s", source->file) >= (int)sizeof(file))
        return true;
    source->matched = 1;
    for (char *at = file; *at; at++) {
        if (*at == '\\') /* compiled on Windows */
            *at = '/';
        source->matched += *at == '/';
    }
    for (const char *tail = file; source->matched; source->matched--) {
        if (*tail != '/' && leads_to_file(roots, tail, real)) {
            source->path = strdup(real);
            return source->path;
        }
        tail = strchrnul(tail, '/') + 1;
    }
    return true;
}

static int compare_paths(const void *left, const void *right)
{
    const struct source_file *a = left, *b = right;
    return strcmp(a->path ?: "", b->path ?: "") ?: COMPARE(b->matched, a->matched);
}

static int compare_lines(const void *left, const void *right)
{
    const struct source_file *a = left, *b = right;
    return COMPARE(a->lines, b->lines);
}

/* A file that is found as src/util.h is not also /usr/include/util.h. */
static void drop_poorer_matches(source_list *sources)
{
    vec_sort(sources, compare_paths);
    const struct source_file *best = NULL;
    for (size_t i = 0; i < sources->count; i++) {
        struct source_file *source = &sources->items[i];
        if (!source->path)
            continue;
        if (!best || strcmp(best->path, source->path) != 0) {
            best = source;
        } else if (source->matched < best->matched) {
            free(source->path);
            source->path = NULL;
        }
    }
    vec_sort(sources, compare_lines);
}

bool source_list_find(const struct coverage *coverage, const struct report *report,
                      source_list *ret, struct error *error)
{
    strings real_roots = {0};
    bool ok = resolve_roots(&report->source_roots, &real_roots, error);
    for (size_t i = 0; ok && i < coverage->lines.count;) {
        const struct covered_line *first = &coverage->lines.items[i];
        struct source_file source = {.file = first->file, .lines = first};
        for (; i < coverage->lines.count && coverage->lines.items[i].file == first->file; i++)
            source.line_count++;
        ok = (vec_push(ret, source) && find_source(&real_roots, &ret->items[ret->count - 1])) ||
             fail_nomem(error);
    }
    drop_poorer_matches(ret);
    struct stat status;
    for (size_t i = 0; i < ret->count; i++)
        if (ret->items[i].path && !stat(ret->items[i].path, &status))
            report->opened(&status);
    strings_clear(&real_roots);
    return ok;
}

void source_list_clear(source_list *sources)
{
    for (size_t i = 0; i < sources->count; i++)
        free(sources->items[i].path);
    free(sources->items);
}

/* The path had no links when it was found, and none that has appeared since is followed. Gives a
 * descriptor, or an errno value negated. */
static int open_without_links(const char *path)
{
    char copy[PATH_MAX], *rest = copy;
    snprintf(copy, sizeof(copy), "%s", path + 1);
    int descriptor = open("/", O_PATH | O_CLOEXEC);
    if (descriptor < 0)
        return -errno;
    while (rest && descriptor >= 0) {
        const char *name = strsep(&rest, "/");
        int flags = rest ? O_PATH | O_DIRECTORY : O_RDONLY | O_NONBLOCK | O_NOCTTY;
        int next = openat(descriptor, name, flags | O_NOFOLLOW | O_CLOEXEC);
        next = next < 0 ? -errno : next;
        close(descriptor);
        descriptor = next;
    }
    return descriptor;
}

static int read_regular(int descriptor, const char *path, struct buffer *ret)
{
    struct stat status;
    if (fstat(descriptor, &status) || !S_ISREG(status.st_mode))
        return EINVAL;
    while (status.st_size <= MAX_SOURCE_SIZE && ret->size <= MAX_SOURCE_SIZE) {
        if (!buffer_reserve(ret, READ_SIZE))
            return ENOMEM;
        ssize_t size = read(descriptor, ret->data + ret->size, READ_SIZE);
        if (size < 0)
            return errno;
        if (!size)
            return file_has_changed(descriptor, path, &status) ? ETXTBSY : 0;
        ret->size += (size_t)size;
    }
    return EFBIG;
}

int source_read(const struct source_file *source, struct buffer *ret)
{
    buffer_reset(ret);
    int descriptor = open_without_links(source->path);
    if (descriptor < 0)
        return -descriptor;
    int problem = read_regular(descriptor, source->path, ret);
    close(descriptor);
    if (problem)
        buffer_reset(ret);
    return problem;
}
