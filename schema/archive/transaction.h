/* Reads and writes of an archive, each of which begins by checking its tables. */
#pragma once

#include "schema/archive/connection.h"

/* Take a read lock, and check that the tables are real and of a format that this release reads.
 * A database without any of them is no error: *ret_present is false. archive_end_read() must
 * follow either way. */
bool archive_begin_read(struct archive *archive, bool *ret_present, struct error *error);

/* Reset every statement, which drops the lock. */
void archive_end_read(struct archive *archive);

/* Begin a read without checking the tables again, for blocks, which have their own checksums. */
bool archive_resume_read(struct archive *archive, struct error *error);

/* Wait for other writers, start a transaction, and create or migrate the tables. */
bool archive_begin_write(struct archive *archive, struct error *error);

/* Its two steps. The second ends the transaction if it fails. */
bool archive_take_write_lock(struct archive *archive, struct error *error);
bool archive_upgrade(struct archive *archive, struct error *error);

/* Commit if `ok`, else roll back. True if it committed. */
bool archive_end_write(struct archive *archive, bool ok, struct error *error);

/* If the file is still empty, make it an archive with no builds. Outside any transaction. */
bool archive_start_file(struct archive *archive, struct error *error);
