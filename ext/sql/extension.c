/* The entry point of the loadable extension. */
#include "ext/sql/functions.h"

SQLITE_EXTENSION_INIT1

enum { OLDEST_SQLITE = 3039000 }; /* for sqlite3_db_name() */

__attribute__((visibility("default"))) int sqlite3_symlite_init(sqlite3 *db, char **ret_message,
                                                                const sqlite3_api_routines *api)
{
    SQLITE_EXTENSION_INIT2(api)
    if (sqlite3_libversion_number() < OLDEST_SQLITE) {
        *ret_message = sqlite3_mprintf("symlite needs SQLite 3.39 or later, and this is %s",
                                       sqlite3_libversion());
        return SQLITE_ERROR;
    }
    struct engine *engine = NULL;
    struct error error;
    int code;
    if (engine_create(db, &engine, &error) &&
        archive_set_add_environment(&engine->archives, &error)) {
        engine->archives.needs_archive = true;
        code = functions_register(engine);
    } else {
        *ret_message = sqlite3_mprintf("%s", error.message);
        code = fault_to_sqlite(error.fault);
    }
    engine_unref(engine);
    return code;
}
