#include "ingest/inputs/libarchive.h"

#include <strings.h>

#include "ingest/inputs/gather.h"

struct libarchive libarchive;

bool libarchive_load(struct error *error)
{
    static const char *const names[] = {LIBARCHIVE(LIBRARY_NAME) NULL};
    return library_load("libarchive.so.13", "libarchive13", names, &libarchive, error);
}

/* Only filters that libarchive has built in: it would run other programs for the rest. */
struct archive *libarchive_create_reader(void)
{
    int (*const supports[])(struct archive *) = {
        libarchive.archive_read_support_filter_gzip, libarchive.archive_read_support_filter_bzip2,
        libarchive.archive_read_support_filter_xz,   libarchive.archive_read_support_filter_lzma,
        libarchive.archive_read_support_filter_zstd, libarchive.archive_read_support_filter_lz4,
        libarchive.archive_read_support_filter_rpm,  libarchive.archive_read_support_format_ar,
        libarchive.archive_read_support_format_cpio, libarchive.archive_read_support_format_tar,
        libarchive.archive_read_support_format_zip,  libarchive.archive_read_support_format_raw};
    struct archive *reader = libarchive.archive_read_new();
    for (size_t i = 0; reader && i < COUNT_OF(supports); i++)
        supports[i](reader);
    /* Alpine's .apk is several tar files in a row. */
    if (reader)
        libarchive.archive_read_set_options(reader, "tar:read_concatenated_archives");
    return reader;
}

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
