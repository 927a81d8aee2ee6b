/* The SQL tables of an archive, their version, and the way from each version to the next. */
#pragma once

#include "schema/archive/statement.h"

enum { FORMAT_VERSION = 2, ARCHIVE_PAGE_SIZE = 1024 };

/* Choose the page layout of a file that is still empty. Outside any transaction. */
bool tables_prepare_file(struct archive *archive, bool *ret_empty, struct error *error);

/* Give the format version, or 0 if the database holds no archive. Fails for tables that are
 * missing or not real, and for a version above FORMAT_VERSION. Leaves a statement running, and so
 * the database locked, until archive_end_read(). */
bool tables_check(struct archive *archive, int *ret_version, struct error *error);

/* Whether the database has tables that are neither the archive's nor SQLite's own. */
bool tables_find_others(struct archive *archive, bool *ret_found, struct error *error);

/* Fail if a later release has added what this one would lose or spoil by changing the archive, or
 * by copying builds from it. The tables must be there. */
bool tables_check_keepable(struct archive *archive, struct error *error);

/* Bring the tables from `version` to FORMAT_VERSION, inside the caller's transaction. Fails as
 * tables_check_keepable() does. */
bool tables_migrate(struct archive *archive, int version, struct error *error);
