/* An archive is the symlite_* tables of one SQLite database: a file that we opened, or a schema of
 * somebody else's connection. One thread uses it at a time. */
#pragma once

#include "schema/archive/lock_wait.h"
#include "schema/base/bytes.h"
#include "schema/base/error.h"
#include "schema/base/sqlite.h"
#include "schema/base/vec.h"

struct prepared {
    const char *sql;
    sqlite3_stmt *statement;
};

struct archive {
    sqlite3 *db;
    char *schema;
    char *path;                  /* NULL when the connection is not ours */
    int lock_wait_ms;            /* how long a lock is waited for */
    struct lock_wait *lock_wait; /* its own, or one that outlives it */
    struct lock_wait own_lock_wait;
    VEC(struct prepared) prepared;
};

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

/* Use a schema of a connection that outlives the archive. NULL when memory runs out. */
struct archive *archive_borrow(sqlite3 *db, const char *schema);
void archive_close(struct archive *archive);

/* The file's path, or the schema's name if it has none. */
const char *archive_name(const struct archive *archive);

/* SQLite's open file, or NULL. */
sqlite3_file *archive_file(const struct archive *archive);

/* Take a read lock, and check that the tables are real and of a format that this release reads.
 * A database without any of them is no error: *ret_present is false. archive_end_read() must
 * follow either way. */
bool archive_begin_read(struct archive *archive, bool *ret_present, struct error *error);

/* Reset every statement, which drops the lock. */
void archive_end_read(struct archive *archive);

/* During a read: fail with FAULT_FORMAT if the file is empty, unless its first writer is at work.
 */
bool archive_refuse_empty(struct archive *archive, struct error *error);

/* For a file that was named as an archive: begin and end a read, and refuse one that is empty or
 * lacks the tables. *ret_present is false only while its first writer is making them. */
bool archive_expect(struct archive *archive, bool *ret_present, struct error *error);

/* Wait for other writers, start a transaction, and create or migrate the tables. */
bool archive_begin_write(struct archive *archive, struct error *error);

/* Commit if `ok`, else roll back. True if it committed. */
bool archive_end_write(struct archive *archive, bool ok, struct error *error);

/* A reset statement that the archive owns, or NULL. `sql` must be a constant: its address is the
 * key under which the statement is kept. Each '@' in it stands for the schema and a dot. */
sqlite3_stmt *archive_prepare(struct archive *archive, const char *sql, struct error *error);

enum step { STEP_FAILED, STEP_DONE, STEP_ROW };

/* sqlite3_step() that waits out a writer. */
enum step archive_step(struct archive *archive, sqlite3_stmt *statement, struct error *error);

/* The first value of a query that has no parameters, or 0 if it has no row. */
bool archive_number(struct archive *archive, const char *sql, int64_t *ret, struct error *error);

/* Run statements that need no parameters and are not kept. */
bool archive_exec(struct archive *archive, const char *sql, struct error *error);

/* For a connection of ours to a stranger's database: its views and triggers never run. */
void connection_distrust(sqlite3 *db);

/* Open a file, or with NULL a database in memory, and distrust it. Gives SQLite's result code. The
 * caller closes *ret even after a failure; it is NULL if memory ran out. */
int connection_open(const char *path, bool create, sqlite3 **ret);

/* The bytes are not copied: they must outlive the statement's next reset. */
void bind_bytes(sqlite3_stmt *statement, int parameter, struct bytes bytes);

/* A blob or text column, valid until the next step. False when memory runs out. */
bool column_bytes(sqlite3_stmt *statement, int column, struct bytes *ret);

/* Called with a read lock on `archive`, which is valid only during the call. */
typedef bool archive_visitor(void *context, struct archive *archive, struct error *error);
