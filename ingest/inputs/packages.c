/* Packages and other file archives, through libarchive. */
#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <unistd.h>

#include "ingest/inputs/gather.h"
#include "ingest/inputs/gunzip.h"
#include "ingest/inputs/library.h"
#include "ingest/inputs/links.h"
#include "ingest/stable_file.h"
#include "schema/path.h"

/* clang-format off */
#define LIBARCHIVE(F) \
    F(archive_read_new) F(archive_read_free) F(archive_read_open) F(archive_read_open_fd) \
    F(archive_read_set_options) F(archive_read_next_header) F(archive_read_data) \
    F(archive_read_support_filter_gzip) F(archive_read_support_filter_bzip2) \
    F(archive_read_support_filter_xz) F(archive_read_support_filter_lzma) \
    F(archive_read_support_filter_zstd) F(archive_read_support_filter_lz4) \
    F(archive_read_support_filter_rpm) F(archive_read_support_format_ar) \
    F(archive_read_support_format_cpio) F(archive_read_support_format_tar) \
    F(archive_read_support_format_zip) F(archive_read_support_format_raw) F(archive_format) \
    F(archive_error_string) F(archive_set_error) \
    F(archive_entry_pathname) F(archive_entry_filetype) F(archive_entry_hardlink) \
    F(archive_entry_symlink)
/* clang-format on */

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
    int descriptor;
    struct error *error;
    struct stat status; /* when it was opened */
};

/* One container, maybe inside another. */
struct container {
    struct package *package;
    struct container *outer; /* whose current member this is; NULL for the file itself */
    struct gunzip *gunzip;   /* if it is in gzip */
    struct archive *reader;
    const char *name, *member; /* in messages, and its path in the outer one */
    int depth;
    bool source_failed; /* and has set the error */
    bool failed;        /* while a container inside it was reading */
    bool lacks_payload; /* a .deb, until its data.tar */
    links links;
    size_t held; /* bytes of the current member that are in `chunk` and not yet passed on */
    uint8_t chunk[CHUNK_SIZE];
    uint8_t packed[CHUNK_SIZE]; /* from the file, for `gunzip` */
};

static bool ends_with(const char *name, const char *end)
{
    size_t size = strlen(name), end_size = strlen(end);
    return size >= end_size && !strcasecmp(name + size - end_size, end);
}

bool is_named_like_package(const char *name)
{
    static const char *const ends[] = {
        ".deb",    ".ddeb",    ".udeb",    ".rpm",      ".apk",     ".aab",   ".aar",   ".apks",
        ".whl",    ".zip",     ".tar",     ".tgz",      ".txz",     ".tbz2",  ".tzst",  ".tar.gz",
        ".tar.xz", ".tar.bz2", ".tar.zst", ".tar.lzma", ".tar.lz4", ".ko.xz", ".ko.gz", ".ko.zst"};
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        if (ends_with(name, ends[i]))
            return true;
    return false;
}

static bool damaged(const struct container *container)
{
    return !container->source_failed &&
           fail(container->package->error, FAULT_CORRUPT, "the package is truncated or damaged: %s",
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
                                  (uint64_t)lseek(package->descriptor, 0, SEEK_CUR), package->size);
    if (container->held > package->allowance)
        return fail(package->error, FAULT_INVALID,
                    "it unpacks beyond the limit of %d times its size", MAX_RATIO);
    package->allowance -= container->held;
    return true;
}

static bool read_packed(void *context, struct bytes *ret, struct error *error)
{
    struct container *container = context, *outer = container->outer;
    if (!outer) {
        ssize_t size = read(container->package->descriptor, container->packed, CHUNK_SIZE);
        *ret = (struct bytes){container->packed, (size_t)MAX(size, 0)};
        return size >= 0 || fail(error, FAULT_IO, "%s", strerror(errno));
    }
    if (outer->failed || (!outer->held && !read_chunk(outer))) {
        outer->failed = true;
        return false;
    }
    *ret = (struct bytes){outer->chunk, outer->held};
    outer->held = 0;
    return true;
}

static ssize_t read_source(struct archive *reader, void *context, const void **ret)
{
    struct container *container = context;
    struct error *error = container->package->error;
    struct bytes bytes;
    if (container->source_failed ||
        !(container->gunzip ? gunzip_read(container->gunzip, &bytes, error)
                            : read_packed(container, &bytes, error))) {
        container->source_failed = true;
        lib.archive_set_error(reader, EIO, "%s", error->message);
        return ARCHIVE_FATAL;
    }
    *ret = bytes.data;
    return (ssize_t)bytes.size;
}

/* A checksum comes after the bytes that it covers, so all that was unpacked is read to its end. */
static bool verify_source(struct container *container)
{
    const void *unused;
    while ((container->outer || container->gunzip) &&
           read_source(container->reader, container, &unused) > 0)
        continue;
    return !container->source_failed;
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

static bool read_container(struct package *package, struct container *outer, const char *name,
                           const char *member);

/* As in a directory, a member that only looks like a package is just another file, and a damaged
 * one does not keep the rest out. A .deb's payload, though, is the .deb. */
static bool read_inner(struct container *container, const char *name, const char *path,
                       bool is_payload)
{
    struct error *error = container->package->error;
    if (read_container(container->package, container, name, path))
        return true;
    if (container->failed)
        return false;
    if (error->fault == FAULT_FORMAT)
        return !is_payload ||
               fail(error, FAULT_CORRUPT,
                    "the package is truncated or damaged: its %s cannot be unpacked", path + 1);
    if (is_payload || error->fault != FAULT_CORRUPT)
        return false;
    gather_failed(container->package->set, name, error);
    return true;
}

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
    bool is_payload = container->lacks_payload && container->held && !strncmp(path, "/data.tar", 9);
    container->lacks_payload =
        !is_payload &&
        (container->lacks_payload ||
         (container->depth < MAX_NESTING && !strcmp(path, "/debian-binary") &&
          (lib.archive_format(container->reader) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_AR));
    if (!is_elf && !is_payload &&
        (is_raw || !container->held || container->depth >= MAX_NESTING ||
         !is_named_like_package(path)))
        return !is_raw || fail(error, FAULT_FORMAT, "not a package");
    char *name;
    if (asprintf(&name, is_raw || is_payload ? "%s" : "%s:%s", container->name, path) < 0)
        return fail_nomem(error);
    bool ok = is_elf ? unpack_member(container, name, path)
                     : read_inner(container, name, path, is_payload);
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
    return verify_source(container) &&
           (!container->lacks_payload ||
            fail(error, FAULT_CORRUPT, "the package is truncated or damaged: it has no data.tar"));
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

static bool read_whole(struct container *container)
{
    struct package *package = container->package;
    char magic[4] = "";
    if (container->outer)
        memcpy(magic, container->outer->chunk, MIN(sizeof(magic), container->outer->held));
    else if (pread(package->descriptor, magic, sizeof(magic), 0) < 0)
        return fail(package->error, FAULT_IO, "%s", strerror(errno));
    if (!memcmp(magic, "\x1f\x8b", 2) &&
        !gunzip_create("package", read_packed, container, &container->gunzip, package->error))
        return false;
    /* With the descriptor, libarchive can seek to a zip file's directory. */
    int result = container->outer || container->gunzip
                     ? lib.archive_read_open(container->reader, container, NULL, read_source, NULL)
                     : lib.archive_read_open_fd(container->reader, package->descriptor, CHUNK_SIZE);
    if (result == ARCHIVE_OK ? read_members(container) : damaged(container))
        return true;
    if (package->error->fault == FAULT_FORMAT && !memcmp(magic, "\xed\xab\xee\xdb", 4))
        error_set(package->error, FAULT_CORRUPT,
                  "the package is truncated or damaged: it has no cpio payload");
    return false;
}

/* Nothing is kept from a damaged container: what came out before the damage showed may be wrong. */
static bool read_container(struct package *package, struct container *outer, const char *name,
                           const char *member)
{
    struct container *container = calloc(1, sizeof(*container));
    if (!container || !(container->reader = create_reader())) {
        free(container);
        return fail_nomem(package->error);
    }
    container->package = package;
    container->outer = outer;
    container->name = name;
    container->member = member;
    container->depth = outer ? outer->depth + 1 : 1;
    size_t first = package->set->inputs.count;
    bool ok = read_whole(container) &&
              (links_record(&container->links, package->set, first) || fail_nomem(package->error));
    if (!outer && file_has_changed(package->descriptor, package->path, &package->status))
        ok = fail_changed(package->error);
    while (!ok && package->set->inputs.count > first)
        input_drop_last(package->set);
    links_clear(&container->links);
    lib.archive_read_free(container->reader);
    gunzip_destroy(container->gunzip);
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
        struct package package = {set,        path,  size,  size * MAX_RATIO + RATIO_SLACK,
                                  descriptor, error, status};
        size_t count = set->inputs.count;
        ok = read_container(&package, NULL, path, path);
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
