/* An archive is the symlite_* tables of one SQLite database: a file that we opened, or a schema of
 * somebody else's connection. One thread uses it at a time. */
#pragma once

#include "schema/archive/difference.h"
#include "schema/archive/lock_wait.h"
#include "schema/base/bytes.h"
#include "schema/base/error.h"
#include "schema/base/sqlite.h"
#include "schema/base/vec.h"

enum {
    /* A writer excludes readers only while it commits, but may itself queue behind many. */
    READ_LOCK_WAIT_MS = 30 * 1000,
    WRITE_LOCK_WAIT_MS = 10 * 60 * 1000,
};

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
    int version; /* of the tables, when they were last checked */
    struct differ differ;
    struct buffer differences, rebuilt[2]; /* of the last block that was read */
};

/* Whether the tables have what sharing needs. Inside a read or a write. */
static inline bool archive_can_share(const struct archive *archive)
{
    return archive->version >= 2;
}

/* Use a schema of a connection that outlives the archive. NULL when memory runs out. */
struct archive *archive_borrow(sqlite3 *db, const char *schema);
void archive_close(struct archive *archive);

/* The file's path, or the schema's name if it has none. */
const char *archive_name(const struct archive *archive);

/* SQLite's open file, or NULL. */
sqlite3_file *archive_file(const struct archive *archive);

/* A busy handler, whose context is the archive. */
int archive_wait(void *context, int tries);

/* For a connection of ours to a stranger's database: its views and triggers never run. */
void connection_distrust(sqlite3 *db);

/* Open a file, or with NULL a database in memory, and distrust it. Gives SQLite's result code. The
 * caller closes *ret even after a failure; it is NULL if memory ran out. */
int connection_open(const char *path, bool create, sqlite3 **ret);

/* Make a copy of a file's bytes the connection's main database, read-only, and distrust it. False
 * when memory runs out. */
bool connection_take_image(sqlite3 *db, struct bytes image);
