/* What a `struct symlite` is: a private connection with the SQL functions on it. */
#pragma once

#include "ext/engine/engine.h"
#include "ext/include/symlite.h"

struct symlite {
    sqlite3 *db;
    struct engine *engine;
    sqlite3_stmt *symbolize; /* prepared on first use */
};

static inline enum symlite_status status_of(enum fault fault)
{
    return (enum symlite_status)fault;
}

/* Keep the error for symlite_error_message(), and give its status. */
enum symlite_status api_fail(const struct error *error);

/* Yields false. */
bool fail_unknown_build(const struct build_id *id, struct error *error);

bool request_key(const struct symlite_request *request, struct build_key *ret, struct error *error);
