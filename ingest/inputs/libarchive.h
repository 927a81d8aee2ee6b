/* libarchive, which is loaded when a package is first met. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "ingest/inputs/library.h"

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

extern struct libarchive {
    LIBARCHIVE(LIBRARY_FIELD)
} libarchive;

bool libarchive_load(struct error *error);

/* For every format and filter that packages use. NULL when memory runs out. */
struct archive *libarchive_create_reader(void);
