/* Packages and other file archives, through libarchive. */
#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <unistd.h>

#include "ingest/inputs/gather.h"
#include "ingest/inputs/library.h"
#include "ingest/inputs/links.h"
#include "schema/path.h"

#define LIBARCHIVE(F)                                                                              \
    F(archive_read_new)                                                                            \
    F(archive_read_free) F(archive_read_open) F(archive_read_open_fd) F(archive_read_set_options)  \
        F(archive_read_next_header) F(archive_read_data) F(archive_read_support_filter_gzip)       \
            F(archive_read_support_filter_bzip2) F(archive_read_support_filter_xz)                 \
                F(archive_read_support_filter_lzma) F(archive_read_support_filter_zstd)            \
                    F(archive_read_support_filter_lz4) F(archive_read_support_filter_rpm)          \
                        F(archive_read_support_format_ar) F(archive_read_support_format_cpio)      \
                            F(archive_read_support_format_tar) F(archive_read_support_format_zip)  \
                                F(archive_read_support_format_raw) F(archive_format)               \
                                    F(archive_filter_bytes) F(archive_error_string)                \
                                        F(archive_set_error) F(archive_entry_pathname)             \
                                            F(archive_entry_filetype) F(archive_entry_hardlink)    \
                                                F(archive_entry_symlink)

static struct {
    LIBARCHIVE(LIBRARY_FIELD)
} lib;

enum {
    CHUNK_SIZE = 64 << 10,
    MAX_NESTING = 4, /* a .ko.xz in the data.tar of a .deb in a zip */
    /* One layer of deflate cannot pass 1,032 to 1, and real binaries stay far below with any. */
    MAX_RATIO = 1100,
    RATIO_SLACK = 256 << 20,
};

struct package {
    struct input_set *set;
    const char *path;
    uint64_t size, allowance; /* of the file, and of bytes that it may yet unpack to */
    struct archive *outermost;
    struct error *error;
};

/* One container, maybe inside another. */
struct container {
    struct package *package;
    struct archive *reader;
    const char *name, *member; /* in messages, and its path in the outer one */
    int depth;
    bool failed; /* while a container inside it was reading */
    links links;
    size_t held; /* bytes of the current member that are in `chunk` and not yet passed on */
    uint8_t chunk[CHUNK_SIZE];
};

static bool ends_with(const char *name, const char *end)
{
    size_t size = strlen(name), end_size = strlen(end);
    return size >= end_size && !strcasecmp(name + size - end_size, end);
}

bool is_named_like_package(const char *name)
{
    static const char *const ends[] = {
        ".deb",     ".ddeb",     ".udeb",    ".rpm",   ".apk",   ".aab",    ".aar",    ".zip",
        ".tar",     ".tgz",      ".txz",     ".tbz2",  ".tzst",  ".tar.gz", ".tar.xz", ".tar.bz2",
        ".tar.zst", ".tar.lzma", ".tar.lz4", ".ko.xz", ".ko.gz", ".ko.zst"};
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        if (ends_with(name, ends[i]))
            return true;
    return false;
}

static bool damaged(const struct container *container)
{
    return fail(container->package->error, FAULT_CORRUPT, "the package is truncated or damaged: %s",
                lib.archive_error_string(container->reader) ?: "it ends early");
}

/* Fill the chunk from the current member; it stays empty at the member's end. */
static bool read_chunk(struct container *container)
{
    struct package *package = container->package;
    ssize_t size = lib.archive_read_data(container->reader, container->chunk, CHUNK_SIZE);
    if (size < 0)
        return damaged(container);
    container->held = (size_t)size;
    package->set->events.progress(package->set->events.context, package->path, "unpacking",
                                  (uint64_t)lib.archive_filter_bytes(package->outermost, -1),
                                  package->size);
    if (container->held > package->allowance)
        return fail(package->error, FAULT_INVALID,
                    "it unpacks beyond the limit of %d times its size", MAX_RATIO);
    package->allowance -= container->held;
    return true;
}

static ssize_t read_outer_member(struct archive *reader, void *context, const void **ret)
{
    struct container *outer = context;
    if (!outer->held && !read_chunk(outer)) {
        lib.archive_set_error(reader, EIO, "%s",
                              lib.archive_error_string(outer->reader)
                                  ?: outer->package->error->message);
        outer->failed = true;
        return ARCHIVE_FATAL;
    }
    size_t size = outer->held;
    outer->held = 0;
    *ret = outer->chunk;
    return (ssize_t)size;
}

static bool unpack_member(struct container *container, const char *name, const char *path)
{
    struct input_set *set = container->package->set;
    struct error *error = container->package->error;
    struct input *input;
    if (!input_add_scratch(set, name, &input, error))
        return false;
    bool ok = input_add_path(input, path) || fail_nomem(error);
    while (ok && container->held)
        ok = input_append(set, (struct bytes){container->chunk, container->held}, error) &&
             read_chunk(container);
    if (!ok)
        input_drop_last(set);
    return ok;
}

static bool read_container(struct package *package, struct container *outer, int descriptor,
                           const char *name, const char *member);

static bool read_member(struct container *container, struct archive_entry *entry, const char *path,
                        bool is_raw)
{
    struct error *error = container->package->error;
    const char *symlink = lib.archive_entry_symlink(entry),
               *hard = lib.archive_entry_hardlink(entry);
    if ((symlink || hard) && !links_add(&container->links, path, symlink ?: hard, !symlink))
        return fail_nomem(error);
    /* In cpio, it is the last of several hard links that has the bytes. */
    if (symlink || (!hard && lib.archive_entry_filetype(entry) != AE_IFREG))
        return true;
    if (!read_chunk(container))
        return false;

    bool is_elf = container->held >= SELFMAG && !memcmp(container->chunk, ELFMAG, SELFMAG);
    bool is_payload = !strncmp(path, "/data.tar", 9);
    if (!is_elf && (is_raw || !container->held || container->depth == MAX_NESTING ||
                    !is_named_like_package(path)))
        return !is_raw || fail(error, FAULT_FORMAT, "not a package");
    char *name;
    if (asprintf(&name, is_raw || is_payload ? "%s" : "%s:%s", container->name, path) < 0)
        return fail_nomem(error);
    bool ok = is_elf ? unpack_member(container, name, path)
                     : read_container(container->package, container, -1, name, path);
    /* A member that only looks like a package is just another file. */
    if (!ok && error->fault == FAULT_FORMAT)
        ok = !container->failed &&
             (!is_payload || fail(error, FAULT_CORRUPT, "its %s cannot be unpacked", path + 1));
    free(name);
    return ok;
}

/* A lone compressed file stands for itself, less the last suffix. */
static char *member_path(const struct container *container, struct archive_entry *entry,
                         bool is_raw)
{
    if (!is_raw)
        return path_join("/", lib.archive_entry_pathname(entry) ?: "?");
    char *path = path_absolute(container->member),
         *dot = path ? strrchr(basename(path), '.') : NULL;
    if (dot)
        *dot = 0;
    return path;
}

static bool read_members(struct container *container)
{
    struct error *error = container->package->error;
    struct archive_entry *entry;
    for (int result;
         (result = lib.archive_read_next_header(container->reader, &entry)) != ARCHIVE_EOF;) {
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
            return damaged(container);
        bool is_raw = lib.archive_format(container->reader) == ARCHIVE_FORMAT_RAW;
        char *path = member_path(container, entry, is_raw);
        bool ok = path ? read_member(container, entry, path, is_raw) : fail_nomem(error);
        free(path);
        if (!ok)
            return false;
    }
    return true;
}

/* Only filters that libarchive has built in: it would run other programs for the rest. */
static struct archive *create_reader(void)
{
    int (*const supports[])(struct archive *) = {
        lib.archive_read_support_filter_gzip, lib.archive_read_support_filter_bzip2,
        lib.archive_read_support_filter_xz,   lib.archive_read_support_filter_lzma,
        lib.archive_read_support_filter_zstd, lib.archive_read_support_filter_lz4,
        lib.archive_read_support_filter_rpm,  lib.archive_read_support_format_ar,
        lib.archive_read_support_format_cpio, lib.archive_read_support_format_tar,
        lib.archive_read_support_format_zip,  lib.archive_read_support_format_raw};
    struct archive *reader = lib.archive_read_new();
    for (size_t i = 0; reader && i < COUNT_OF(supports); i++)
        supports[i](reader);
    /* Alpine's .apk is several tar files in a row. */
    if (reader)
        lib.archive_read_set_options(reader, "tar:read_concatenated_archives");
    return reader;
}

/* It is read from `outer`'s current member, or else from `descriptor`. */
static bool read_container(struct package *package, struct container *outer, int descriptor,
                           const char *name, const char *member)
{
    struct container *container = calloc(1, sizeof(*container));
    if (!container || !(container->reader = create_reader())) {
        free(container);
        return fail_nomem(package->error);
    }
    container->package = package;
    container->name = name;
    container->member = member;
    container->depth = outer ? outer->depth + 1 : 1;
    package->outermost = outer ? package->outermost : container->reader;
    size_t first = package->set->inputs.count;
    int result =
        outer ? lib.archive_read_open(container->reader, outer, NULL, read_outer_member, NULL)
              : lib.archive_read_open_fd(container->reader, descriptor, CHUNK_SIZE);
    bool ok = result == ARCHIVE_OK ? read_members(container) : damaged(container);
    if (!links_record(&container->links, package->set, first))
        ok = fail_nomem(package->error);
    links_clear(&container->links);
    lib.archive_read_free(container->reader);
    free(container);
    return ok;
}

bool gather_package(struct input_set *set, const char *path, struct error *error)
{
    static const char *const names[] = {LIBARCHIVE(LIBRARY_NAME) NULL};
    if (!library_load("libarchive.so.13", "libarchive13", names, &lib, error)) {
        error->fault = is_named_like_package(path) ? FAULT_IO : FAULT_FORMAT;
        return false;
    }
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    bool ok = (descriptor >= 0 && !fstat(descriptor, &status)) ||
              fail(error, FAULT_IO, "%s", strerror(errno));
    if (ok) {
        /* libarchive gives members' names in the locale's encoding, or not at all. */
        locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0), before = uselocale(utf8);
        uint64_t size = (uint64_t)status.st_size;
        struct package package = {set, path, size, size * MAX_RATIO + RATIO_SLACK, NULL, error};
        size_t count = set->inputs.count;
        ok = read_container(&package, NULL, descriptor, path, path);
        uselocale(before);
        if (utf8)
            freelocale(utf8);
        if (ok && set->inputs.count == count) {
            error_set(error, FAULT_NONE, "%s: the package has no ELF files", path);
            set->events.warn(set->events.context, error->message);
        }
    }
    if (descriptor >= 0)
        close(descriptor);
    return ok;
}
