/* Running SQL on an archive. Locks are waited for, and errors name the archive. */
#pragma once

#include "schema/archive/connection.h"

/* A reset statement that the archive owns, or NULL. `sql` must be a constant: its address is the
 * key under which the statement is kept. Each '@' in it stands for the schema and a dot. */
sqlite3_stmt *archive_prepare(struct archive *archive, const char *sql, struct error *error);

enum step { STEP_FAILED, STEP_DONE, STEP_ROW };

/* sqlite3_step() that waits out a writer. */
enum step archive_step(struct archive *archive, sqlite3_stmt *statement, struct error *error);

/* archive_prepare(), with one parameter bound for each letter of `types`: b is a struct bytes, i an
 * int64_t and t a string. */
sqlite3_stmt *archive_query(struct archive *archive, struct error *error, const char *sql,
                            const char *types, ...);

/* The same, and run it. */
bool archive_run(struct archive *archive, struct error *error, const char *sql, const char *types,
                 ...);

/* The first value of a query that has no parameters, or 0 if it has no row. */
bool archive_number(struct archive *archive, const char *sql, int64_t *ret, struct error *error);

/* Run statements that need no parameters and are not kept. */
bool archive_exec(struct archive *archive, const char *sql, struct error *error);

/* Reset every statement that the archive owns. */
void archive_reset(struct archive *archive);

/* The bytes are not copied: they must outlive the statement's next reset. */
void bind_bytes(sqlite3_stmt *statement, int parameter, struct bytes bytes);

/* A blob or text column, valid until the next step. False when memory runs out. */
bool column_bytes(sqlite3_stmt *statement, int column, struct bytes *ret);
