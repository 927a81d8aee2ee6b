/* SQL values in and out: the spellings of ids and addresses, results, and errors. */
#pragma once

#include "ext/engine/lookup.h"

/* A value that was passed to a function. The bytes are borrowed. */
struct value {
    int type; /* SQLITE_INTEGER and so on */
    union {
        int64_t integer;
        double real;
    };
    struct bytes bytes; /* of text or a blob */
};

bool value_read(sqlite3_value *value, struct value *ret, struct error *error);

/* Neither takes SQL's NULL. The messages say what to write instead. */
bool value_to_key(const struct value *value, struct build_key *ret, struct error *error);
bool value_to_address(const struct value *value, uint64_t *ret, struct error *error);

/* value_to_key() for SQL, where an unknown build is no error, so a file's path must not pass for a
 * Go build id. */
bool value_to_build(struct engine *engine, const struct value *value, struct build_key *ret,
                    struct error *error);

void result_value(sqlite3_context *context, const struct value *value);

/* Empty text, NULL and 0 stand for what is unknown, and give NULL. This one is NUL-terminated, and
 * is copied. */
void result_known_text(sqlite3_context *context, struct bytes text);
void result_known_number(sqlite3_context *context, uint32_t number);

/* SQLite borrows it, and may keep it for longer than the cache does. */
void result_cached_text(sqlite3_context *context, struct text *text);
void result_demangled(sqlite3_context *context, struct engine *engine, struct text *name);

void result_failure(sqlite3_context *context, const struct error *error);
int fault_to_sqlite(enum fault fault);
