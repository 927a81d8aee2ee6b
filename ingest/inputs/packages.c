/* Packages and other file archives, through libarchive. */
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <unistd.h>

#include "ingest/inputs/gather.h"
#include "ingest/inputs/gunzip.h"
#include "ingest/inputs/libarchive.h"
#include "ingest/inputs/links.h"
#include "ingest/inputs/rpm.h"
#include "ingest/stable_file.h"
#include "schema/base/path.h"
#include "schema/base/words.h"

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

enum role { ROLE_PACKAGE, ROLE_DEB_CONTROL, ROLE_DEB_PAYLOAD };

/* One container, maybe inside another. */
struct container {
    struct package *package;
    struct container *outer; /* whose current member this is; NULL for the file itself */
    struct gunzip *gunzip;   /* if it is in gzip */
    struct archive *reader;
    const char *name, *member; /* in messages, and its path in the outer one */
    int depth;
    enum role role;
    bool is_rpm;
    bool source_failed; /* and has set the error */
    bool failed;        /* while a container inside it was reading */
    bool lacks_payload; /* a .deb, until its data.tar */
    links links;
    struct rpm rpm;
    uint64_t left;          /* of the current member, where libarchive does not know its end */
    struct md5sums md5sums; /* of a .deb, from its control.tar */
    struct digest digest;   /* of the current member */
    size_t held; /* bytes of the current member that are in `chunk` and not yet passed on */
    uint8_t chunk[CHUNK_SIZE];
    uint8_t packed[CHUNK_SIZE]; /* from the file, for `gunzip` */
};

static bool damaged(const struct container *container)
{
    return !container->source_failed &&
           fail(container->package->error, FAULT_CORRUPT, "the package is truncated or damaged: %s",
                libarchive.archive_error_string(container->reader) ?: "it ends early");
}

/* Fill the chunk from the current member; it stays empty at the member's end. */
static bool read_chunk(struct container *container)
{
    struct package *package = container->package;
    ssize_t size = libarchive.archive_read_data(container->reader, container->chunk,
                                                (size_t)MIN(CHUNK_SIZE, container->left));
    if (size < 0)
        return damaged(container);
    container->held = (size_t)size;
    container->left -= container->held;
    digest_add(&container->digest, (struct bytes){container->chunk, container->held});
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

static bool read_checked(struct container *container, struct bytes *ret, struct error *error)
{
    if (container->gunzip)
        return gunzip_read(container->gunzip, ret, error);
    if (!read_packed(container, ret, error))
        return false;
    return !container->is_rpm || rpm_add(&container->rpm, *ret, error);
}

static ssize_t read_source(struct archive *reader, void *context, const void **ret)
{
    struct container *container = context;
    struct error *error = container->package->error;
    struct bytes bytes;
    if (container->source_failed || !read_checked(container, &bytes, error)) {
        container->source_failed = true;
        libarchive.archive_set_error(reader, EIO, "%s", error->message);
        return ARCHIVE_FATAL;
    }
    *ret = bytes.data;
    return (ssize_t)bytes.size;
}

/* Otherwise libarchive gets the descriptor, with which it can seek to a zip file's directory. */
static bool is_fed(const struct container *container)
{
    return container->outer || container->gunzip || container->is_rpm;
}

/* A checksum comes after the bytes that it covers, so all that was unpacked is read to its end. */
static bool verify_source(struct container *container)
{
    const void *unused;
    while (is_fed(container) && read_source(container->reader, container, &unused) > 0)
        continue;
    return !container->source_failed && rpm_finish(&container->rpm, container->package->error);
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
                           const char *member, enum role role);

/* As in a directory, a member that only looks like a package is just another file, and a damaged
 * one does not keep the rest out. A .deb's own parts, though, are the .deb. */
static bool read_inner(struct container *container, const char *name, const char *path,
                       enum role role)
{
    bool is_part = role != ROLE_PACKAGE;
    struct error *error = container->package->error;
    if (read_container(container->package, container, name, path, role))
        return true;
    if (container->failed)
        return false;
    if (error->fault == FAULT_FORMAT)
        return !is_part ||
               fail(error, FAULT_CORRUPT,
                    "the package is truncated or damaged: its %s cannot be unpacked", path + 1);
    if (is_part || error->fault != FAULT_CORRUPT)
        return false;
    gather_failed(container->package->set, name, error);
    return true;
}

/* What the member that starts in the chunk is to a .deb, which `container` may turn out to be. */
static enum role follow_deb(struct container *container, const char *path)
{
    if (!container->lacks_payload) {
        int format = libarchive.archive_format(container->reader) & ARCHIVE_FORMAT_BASE_MASK;
        container->lacks_payload = container->depth < MAX_NESTING && format == ARCHIVE_FORMAT_AR &&
                                   !strcmp(path, "/debian-binary");
        return ROLE_PACKAGE;
    }
    if (!container->held)
        return ROLE_PACKAGE;
    if (!strncmp(path, "/control.tar", strlen("/control.tar")))
        return ROLE_DEB_CONTROL;
    container->lacks_payload = strncmp(path, "/data.tar", strlen("/data.tar")) != 0;
    return container->lacks_payload ? ROLE_PACKAGE : ROLE_DEB_PAYLOAD;
}

static bool read_md5sums(struct container *container)
{
    struct md5sums *sums = &container->outer->md5sums;
    md5sums_clear(sums);
    while (container->held) {
        put_bytes(&sums->text, container->chunk, container->held);
        if (!read_chunk(container))
            return false;
    }
    return md5sums_index(sums) || fail_nomem(container->package->error);
}

/* Of a regular member, whose first chunk has been read. */
static bool read_contents(struct container *container, const char *path, bool is_raw)
{
    struct error *error = container->package->error;
    if (container->role == ROLE_DEB_CONTROL)
        return strcmp(path, "/md5sums") != 0 || read_md5sums(container);
    bool is_elf = container->held >= SELFMAG && !memcmp(container->chunk, ELFMAG, SELFMAG);
    enum role role = follow_deb(container, path);
    if (!is_elf && role == ROLE_PACKAGE &&
        (is_raw || !container->held || container->depth >= MAX_NESTING ||
         !is_named_like_package(path)))
        return !is_raw || fail(error, FAULT_FORMAT, "not a package");
    char *name;
    if (asprintf(&name, is_raw || role != ROLE_PACKAGE ? "%s" : "%s:%s", container->name, path) < 0)
        return fail_nomem(error);
    bool ok =
        is_elf ? unpack_member(container, name, path) : read_inner(container, name, path, role);
    free(name);
    return ok;
}

/* Any member may be a binary whose first bytes are damaged. */
static bool verify_member(struct container *container, const char *path)
{
    for (bool more = container->digest.hash; more; more = container->held)
        if (!read_chunk(container))
            return false;
    return digest_finish(&container->digest) ||
           fail(container->package->error, FAULT_CORRUPT,
                "the package is truncated or damaged: %s does not match its digest in md5sums",
                path);
}

/* dpkg installs a package whose md5sums are stale, as they are after repacking. So they decide only
 * where the payload has no checksum of its own. */
static bool needs_md5sums(const struct container *container)
{
    return container->role == ROLE_DEB_PAYLOAD && (!strcmp(container->member, "/data.tar") ||
                                                   !strcmp(container->member, "/data.tar.lzma"));
}

static bool read_member(struct container *container, struct archive_entry *entry, const char *path,
                        bool is_raw)
{
    struct error *error = container->package->error;
    const char *symlink = libarchive.archive_entry_symlink(entry),
               *hard = libarchive.archive_entry_hardlink(entry);
    if ((symlink || hard) && !links_add(&container->links, path, symlink ?: hard, !symlink))
        return fail_nomem(error);
    /* In cpio, it is the last of several hard links that has the bytes. */
    if (symlink || (!hard && libarchive.archive_entry_filetype(entry) != AE_IFREG))
        return true;
    if (needs_md5sums(container) && !hard &&
        !md5sums_expect(&container->outer->md5sums, path, &container->digest, error))
        return false;
    return read_chunk(container) && read_contents(container, path, is_raw) &&
           verify_member(container, path);
}

/* A lone compressed file stands for itself, less the last suffix. */
static char *member_path(const struct container *container, struct archive_entry *entry,
                         bool is_raw)
{
    if (!is_raw)
        return path_join("/", libarchive.archive_entry_pathname(entry) ?: "?");
    char *path = path_absolute(container->member),
         *dot = path ? strrchr(basename(path), '.') : NULL;
    if (dot)
        *dot = 0;
    return path;
}

/* Exactly so many bytes, of which the chunk keeps the last. */
static bool read_exactly(struct container *container, uint64_t size)
{
    for (container->left = size; container->left;)
        if (!read_chunk(container) || (!container->held && !damaged(container)))
            return false;
    return true;
}

static char *rpm_path(const struct rpm_file *file)
{
    char *joined, *path;
    if (asprintf(&joined, "%s%s", file->directory, file->name) < 0)
        return NULL;
    path = path_join("/", joined);
    free(joined);
    return path;
}

static bool read_rpm_file(struct container *container, const struct rpm_file *file)
{
    const struct rpm_file *holder = &container->rpm.files.items[file->holder];
    char *path = rpm_path(file), *hard = holder == file ? NULL : rpm_path(holder);
    const char *target = file->symlink ?: hard;
    bool ok = (path && (hard || holder == file) &&
               (!target || links_add(&container->links, path, target, hard))) ||
              fail_nomem(container->package->error);
    container->left = file->size;
    if (ok && file->is_regular)
        ok = read_chunk(container) && read_contents(container, path, false);
    free(path);
    free(hard);
    return ok && read_exactly(container, container->left) &&
           read_exactly(container, -file->size % 4);
}

/* rpm's format 6 has a cpio of its own, which libarchive only unpacks. A member's header is a magic
 * number and its place in the package's list of files. An ordinary cpio trailer ends it. */
static bool read_rpm_payload(struct container *container)
{
    enum { HEADER_SIZE = 16, DIGITS = 8 };
    struct error *error = container->package->error;
    if (!rpm_list_files(&container->rpm, error))
        return false;
    while (read_exactly(container, HEADER_SIZE)) {
        struct bytes header = {container->chunk, container->held};
        uint64_t number;
        if (take_prefix(&header, "070701"))
            return true;
        if (!take_prefix(&header, "07070X") ||
            !hex_parse_u64(text_before(header, MIN(header.size, DIGITS)), &number) ||
            number >= container->rpm.files.count)
            return fail(error, FAULT_CORRUPT,
                        "the package is truncated or damaged: it has no cpio payload");
        if (!read_rpm_file(container, &container->rpm.files.items[number]))
            return false;
    }
    return false;
}

static bool read_members(struct container *container)
{
    struct error *error = container->package->error;
    struct archive_entry *entry;
    for (int result; (result = libarchive.archive_read_next_header(container->reader, &entry)) !=
                     ARCHIVE_EOF;) {
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
            return damaged(container);
        bool is_raw = libarchive.archive_format(container->reader) == ARCHIVE_FORMAT_RAW;
        if (is_raw && container->is_rpm)
            return read_rpm_payload(container) && verify_source(container);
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
    container->is_rpm = !memcmp(magic, "\xed\xab\xee\xdb", 4);
    int result =
        is_fed(container)
            ? libarchive.archive_read_open(container->reader, container, NULL, read_source, NULL)
            : libarchive.archive_read_open_fd(container->reader, package->descriptor, CHUNK_SIZE);
    if (result == ARCHIVE_OK ? read_members(container) : damaged(container))
        return true;
    if (package->error->fault == FAULT_FORMAT && container->is_rpm)
        error_set(package->error, FAULT_CORRUPT,
                  "the package is truncated or damaged: it has no cpio payload");
    return false;
}

/* Nothing is kept from a damaged container: what came out before the damage showed may be wrong. */
static bool read_container(struct package *package, struct container *outer, const char *name,
                           const char *member, enum role role)
{
    struct container *container = calloc(1, sizeof(*container));
    if (!container || !(container->reader = libarchive_create_reader())) {
        free(container);
        return fail_nomem(package->error);
    }
    container->package = package;
    container->outer = outer;
    container->name = name;
    container->member = member;
    container->role = role;
    container->left = UINT64_MAX;
    container->depth = outer ? outer->depth + 1 : 1;
    size_t first = package->set->inputs.count;
    bool ok = read_whole(container) &&
              (links_record(&container->links, package->set, first) || fail_nomem(package->error));
    if (!outer && file_has_changed(package->descriptor, package->path, &package->status))
        ok = fail_changed(package->error);
    while (!ok && package->set->inputs.count > first)
        input_drop_last(package->set);
    links_clear(&container->links);
    md5sums_clear(&container->md5sums);
    rpm_clear(&container->rpm);
    libarchive.archive_read_free(container->reader);
    gunzip_destroy(container->gunzip);
    free(container);
    return ok;
}

bool gather_package(struct input_set *set, const char *path, struct error *error)
{
    if (!libarchive_load(error)) {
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
        ok = read_container(&package, NULL, path, path, ROLE_PACKAGE);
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
