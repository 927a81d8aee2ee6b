#include "tools/report/archive.h"

#include "ext/addresses.h"
#include "ext/api/handle.h"
#include "ext/inventory.h"
#include "ext/sql/functions.h"

static struct engine *engine_of(void *handle)
{
    return ((struct symlite *)handle)->engine;
}

static bool find_id(void *context, struct build_id *id, bool *ret_known, struct error *error)
{
    struct build_id found;
    if (!inventory_find_id(engine_of(context), id, &found, error))
        return false;
    *ret_known = found.size;
    if (found.size)
        *id = found;
    return true;
}

static bool find_path(void *context, const char *path, struct build_id *ret, struct error *error)
{
    ret->size = 0;
    return inventory_resolve(engine_of(context), path, true, ret, error) ||
           error->fault == FAULT_NOT_FOUND;
}

static bool from_offset(void *context, const struct build_id *id, uint64_t offset, bool *ret_known,
                        uint64_t *ret, struct error *error)
{
    struct build_key key = build_key_of(id);
    struct maybe_address found = {0};
    bool ok = address_from_offset(engine_of(context), &key, offset, &found, error);
    *ret_known = found.known;
    *ret = found.address;
    return ok;
}

static bool from_name(void *context, const struct build_id *id, const char *name, bool *ret_known,
                      uint64_t *ret, struct error *error)
{
    struct build_key key = build_key_of(id);
    struct maybe_address found = {0};
    bool ok = address_from_name(engine_of(context), &key, bytes_of_string(name), &found, error);
    *ret_known = found.known;
    *ret = found.address;
    return ok;
}

struct segment_query {
    segment_list *list;
    bool true_offsets;
};

static bool read_segments(struct engine *engine, struct build *build, void *context,
                          struct error *error)
{
    (void)engine;
    struct segment_query *query = context;
    const struct directory *directory = build_layout(build, &query->true_offsets);
    for (size_t i = 0; directory && i < directory->segment_count; i++)
        if (!vec_push(query->list, directory->segments[i]))
            return fail_nomem(error);
    return true;
}

static bool segments(void *context, const struct build_id *id, segment_list *ret,
                     bool *ret_true_offsets, struct error *error)
{
    struct build_key key = build_key_of(id);
    struct segment_query query = {ret, false};
    bool ok = engine_read(engine_of(context), &key, read_segments, &query, error);
    *ret_true_offsets = query.true_offsets;
    return ok;
}

struct trace_builds builds_of(struct symlite *handle)
{
    return (struct trace_builds){handle,    find_id,  find_path,           from_offset,
                                 from_name, segments, unwind_sampled_stack};
}

bool attach_archive(sqlite3 *db, const char *path, struct error *error)
{
    struct engine *engine;
    if (!engine_create(db, &engine, error))
        return false;
    bool ok = (functions_register(engine) == SQLITE_OK || fail_nomem(error)) &&
              sources_add(&engine->sources, path, error);
    engine_unref(engine);
    return ok;
}
