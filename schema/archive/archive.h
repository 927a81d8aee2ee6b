/* Opening an archive's file. With the headers below, this is all that a user of archives needs. */
#pragma once

#include "schema/archive/connection.h"
#include "schema/archive/statement.h"
#include "schema/archive/transaction.h"

enum archive_mode {
    ARCHIVE_READ,
    ARCHIVE_WRITE,  /* of a file that exists */
    ARCHIVE_CREATE, /* a file that is missing or empty becomes an archive with no builds */
};

/* Open a regular file, distrusting what it holds. */
bool archive_open(const char *path, enum archive_mode mode, struct archive **ret,
                  struct error *error);

/* The same for reading, with waits that count together with those of other archives. */
bool archive_open_sharing(const char *path, struct lock_wait *lock_wait, struct archive **ret,
                          struct error *error);

/* The same for an archive's bytes, which are copied. `name` is for messages. */
bool archive_open_bytes(const char *name, struct bytes image, struct archive **ret,
                        struct error *error);

/* During a read: fail with FAULT_FORMAT if the file is empty, unless its first writer is at work.
 */
bool archive_refuse_empty(struct archive *archive, struct error *error);

/* For a file that was named as an archive: begin and end a read, and refuse one that is empty or
 * lacks the tables. *ret_present is false only while its first writer is making them. */
bool archive_expect(struct archive *archive, bool *ret_present, struct error *error);

/* Called with a read lock on `archive`, which is valid only during the call. */
typedef bool archive_visitor(void *context, struct archive *archive, struct error *error);
