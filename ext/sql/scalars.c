/* The scalar functions that read archives or change settings. */
#include "ext/query/addresses.h"
#include "ext/query/archives.h"
#include "ext/query/build_names.h"
#include "ext/sql/frame_columns.h"
#include "ext/sql/functions.h"
#include "schema/base/words.h"

enum { MAX_ARGUMENTS = 5 };

struct call {
    sqlite3_context *context;
    struct engine *engine;
    struct value arguments[MAX_ARGUMENTS];
    int argument_count;
    struct build_key key; /* the first argument, where that is a build id */
    struct error error;
};

enum scalar_kind { TAKES_BUILD, TAKES_NAME, HAS_EFFECTS };

struct scalar {
    const char *name;
    int argument_count;
    enum scalar_kind kind;
    bool (*run)(struct call *call);
};

struct registration {
    struct engine *engine;
    const struct scalar *scalar;
};

static bool run_status(struct call *call)
{
    uint64_t address;
    struct answer answer = {0};
    bool ok = value_to_address(&call->arguments[1], &address, &call->error) &&
              lookup(call->engine, &call->key, address, &answer, &call->error);
    sqlite3_result_text(call->context, answer_status(&answer), -1, SQLITE_STATIC);
    answer_clear(&answer);
    return ok;
}

static bool result_address(struct call *call, struct maybe_address found)
{
    if (found.known)
        sqlite3_result_int64(call->context, (sqlite3_int64)found.address);
    return true;
}

/* It stays empty unless all three of its arguments are there. */
static bool read_mapping(struct call *call, struct file_mapping *ret)
{
    *ret = (struct file_mapping){0};
    if (call->argument_count < MAX_ARGUMENTS)
        return true;
    const struct value *values = &call->arguments[2];
    uint64_t numbers[3];
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (values[i].type == SQLITE_NULL)
            return true;
        if (!value_to_address(&values[i], &numbers[i], &call->error))
            return false;
    }
    *ret = (struct file_mapping){numbers[0], numbers[1], numbers[2], false};
    return true;
}

static bool run_from_offset(struct call *call)
{
    uint64_t offset;
    if (!value_to_address(&call->arguments[1], &offset, &call->error))
        return false;
    struct file_mapping mapping;
    if (!read_mapping(call, &mapping))
        return false;
    struct mapped_address found;
    if (!address_from_mapping(call->engine, &call->key, &mapping, offset, &found, &call->error))
        return false;
    return result_address(call, (struct maybe_address){found.known, .address = found.address});
}

static bool run_from_name(struct call *call)
{
    if (call->arguments[1].type != SQLITE_TEXT)
        return fail(&call->error, FAULT_INVALID, "the name must be text, such as 'main+0x1c'");
    struct maybe_address found;
    return address_from_name(call->engine, &call->key, call->arguments[1].bytes, &found,
                             &call->error) &&
           result_address(call, found);
}

/* SQLite keeps the id of a constant name for the rest of the statement. */
static bool run_build(struct call *call)
{
    const struct value *name = &call->arguments[0];
    const char *kept = sqlite3_get_auxdata(call->context, 0);
    if (kept || name->type == SQLITE_NULL) {
        result_known_text(call->context, bytes_of_string(kept ?: ""));
        return true;
    }
    if (name->type != SQLITE_TEXT)
        return fail(&call->error, FAULT_INVALID, "the name must be text, such as 'libc.so.6'");
    struct build_id id = {0};
    char hex[BUILD_ID_HEX_SIZE];
    engine_begin(call->engine);
    if (!build_name_resolve(call->engine, (const char *)name->bytes.data, false, &id,
                            &call->error) &&
        call->error.fault != FAULT_NOT_FOUND)
        return false;
    result_known_text(call->context, bytes_of_string(build_id_format(&id, hex)));
    sqlite3_set_auxdata(call->context, 0, strdup(hex), free);
    return true;
}

static bool run_open(struct call *call)
{
    if (call->arguments[0].type != SQLITE_TEXT)
        return fail(&call->error, FAULT_INVALID, "give the path of an archive or of a directory");
    if (!archives_add(call->engine, (const char *)call->arguments[0].bytes.data, &call->error))
        return false;
    sqlite3_result_int(call->context, 1);
    return true;
}

static bool configure_trust(struct call *call)
{
    const struct value *setting = &call->arguments[1];
    if (setting->type && (setting->type != SQLITE_INTEGER || (uint64_t)setting->integer > 1))
        return fail(&call->error, FAULT_INVALID, "trust_paths must be 0 or 1");
    if (setting->type && call->engine->trusts_paths != setting->integer) {
        call->engine->trusts_paths = setting->integer;
        engine_refresh(call->engine);
    }
    sqlite3_result_int(call->context, call->engine->trusts_paths);
    return true;
}

static bool run_config(struct call *call)
{
    if (text_is(call->arguments[0].bytes, "trust_paths"))
        return configure_trust(call);
    struct cache *cache = &call->engine->cache;
    struct bytes name = call->arguments[0].bytes;
    const struct value *setting = &call->arguments[1];
    bool is_limit = bytes_equal(name, bytes_of_string("cache_bytes"));
    if (!is_limit && (setting->type || !bytes_equal(name, bytes_of_string("cache_used_bytes"))))
        return fail(
            &call->error, FAULT_INVALID,
            "the settings are 'cache_bytes', 'trust_paths' and, only to read, 'cache_used_bytes'");
    if (setting->type && (setting->type != SQLITE_INTEGER || setting->integer < 0))
        return fail(&call->error, FAULT_INVALID, "cache_bytes must be an integer, 0 or more");
    if (setting->type)
        cache_set_limit(cache, (size_t)MIN((uint64_t)setting->integer, SIZE_MAX));
    sqlite3_result_int64(call->context, (sqlite3_int64)(is_limit ? cache->limit : cache->size));
    return true;
}

static bool run_call(struct call *call, const struct scalar *scalar, sqlite3_value **values)
{
    call->arguments[0] = call->arguments[1] = (struct value){0};
    call->argument_count = scalar->argument_count;
    for (int i = 0; i < scalar->argument_count; i++)
        if (!value_read(values[i], &call->arguments[i], &call->error))
            return false;
    if (call->engine->reading)
        return fail(&call->error, FAULT_CORRUPT, "called by an archive's own tables");
    if (scalar->kind != TAKES_BUILD)
        return scalar->run(call);
    if (call->arguments[0].type == SQLITE_NULL || call->arguments[1].type == SQLITE_NULL)
        return true;
    engine_begin(call->engine);
    if (!value_to_build(call->engine, &call->arguments[0], &call->key, &call->error))
        return false;
    return scalar->run(call);
}

static void dispatch(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count;
    const struct registration *registration = sqlite3_user_data(context);
    struct call call;
    call.context = context;
    call.engine = registration->engine;
    engine_hold_host(call.engine);
    bool ok = run_call(&call, registration->scalar, values);
    engine_release_host(call.engine);
    if (!ok) {
        error_prefix(&call.error, "%s", registration->scalar->name);
        result_failure(context, &call.error);
    }
}

static void registration_destroy(void *registration)
{
    engine_unref(((struct registration *)registration)->engine);
    free(registration);
}

int scalars_register(struct engine *engine)
{
    static const struct scalar scalars[] = {
        {"sym_status", 2, TAKES_BUILD, run_status},
        {"sym_from_offset", 2, TAKES_BUILD, run_from_offset},
        {"sym_from_offset", 5, TAKES_BUILD, run_from_offset},
        {"sym_from_name", 2, TAKES_BUILD, run_from_name},
        {"sym_build", 1, TAKES_NAME, run_build},
        {"sym_open", 1, HAS_EFFECTS, run_open},
        {"sym_config", 1, HAS_EFFECTS, run_config},
        {"sym_config", 2, HAS_EFFECTS, run_config},
    };
    int code = SQLITE_OK;
    for (size_t i = 0; code == SQLITE_OK && i < COUNT_OF(scalars); i++) {
        struct registration *registration = malloc(sizeof(*registration));
        if (!registration)
            return SQLITE_NOMEM;
        *registration = (struct registration){engine, &scalars[i]};
        engine->references++;
        int flags =
            SQLITE_UTF8 | (scalars[i].kind == HAS_EFFECTS ? SQLITE_DIRECTONLY : SQLITE_INNOCUOUS);
        code = sqlite3_create_function_v2(engine->archives.host, scalars[i].name,
                                          scalars[i].argument_count, flags, registration, dispatch,
                                          NULL, NULL, registration_destroy);
    }
    return code;
}
