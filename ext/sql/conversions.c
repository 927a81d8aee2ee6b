/* The scalar functions that need no archive: sym_address, sym_short and sym_hash. */
#include "ext/sql/functions.h"
#include "schema/base/hash.h"
#include "schema/names/demangle.h"
#include "schema/names/short_name.h"

static void run_address(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count;
    struct value value;
    struct error error;
    uint64_t address;
    bool ok = value_read(values[0], &value, &error);
    if (ok && value.type == SQLITE_NULL)
        return;
    if (ok && (value.type == SQLITE_TEXT ? text_to_address(value.bytes, &address, &error)
                                         : value_to_address(&value, &address, &error))) {
        sqlite3_result_int64(context, (sqlite3_int64)address);
        return;
    }
    error_prefix(&error, "sym_address");
    result_failure(context, &error);
}

static void run_short(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count;
    if (sqlite3_value_type(values[0]) == SQLITE_NULL)
        return;
    const char *name = (const char *)sqlite3_value_text(values[0]);
    char *demangled = NULL;
    bool ok = name && (!is_mangled(name) || !demangle(name, DEMANGLE_FULL, &demangled));
    char *shortened = ok ? short_name(demangled ?: name) : NULL;
    free(demangled);
    if (shortened)
        sqlite3_result_text(context, shortened, -1, free);
    else
        sqlite3_result_error_nomem(context);
}

static void run_hash(sqlite3_context *context, int count, sqlite3_value **values)
{
    uint64_t hash = 0;
    for (int i = 0; i < count; i++) {
        struct value value;
        struct error error;
        if (!value_read(values[i], &value, &error)) {
            result_failure(context, &error);
            return;
        }
        hash = hash_mix(hash, (uint64_t)value.type);
        if (value.type == SQLITE_TEXT || value.type == SQLITE_BLOB)
            hash = hash64(value.bytes.data, value.bytes.size, hash);
        else if (value.type != SQLITE_NULL)
            hash = hash64(&value.integer, sizeof(value.integer), hash);
    }
    sqlite3_result_int64(context, (sqlite3_int64)hash);
}

int conversions_register(sqlite3 *db)
{
    enum { FLAGS = SQLITE_UTF8 | SQLITE_INNOCUOUS | SQLITE_DETERMINISTIC };
    return sqlite3_create_function(db, "sym_address", 1, FLAGS, NULL, run_address, NULL, NULL)
        ?: sqlite3_create_function(db, "sym_short", 1, FLAGS, NULL, run_short, NULL, NULL)
        ?: sqlite3_create_function(db, "sym_hash", -1, FLAGS, NULL, run_hash, NULL, NULL);
}
