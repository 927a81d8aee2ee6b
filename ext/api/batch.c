/* symlite_symbolize(): sort the batch, drop its duplicates, and read its rows from symbolize(). */
#include "ext/sql/batch.h"
#include "ext/api/result.h"
#include "ext/sql/values.h"
#include "schema/base/radix_sort.h"
#include "schema/base/sort.h"

struct plan {
    VEC(struct build_key) keys;
    hash_index key_index;
    VEC(struct batch_request) sorted; /* every request with a well-formed id */
    VEC(struct batch_request) unique;
    struct result_builder *builder;
};

static inline bool request_before(const struct batch_request *a, const struct batch_request *b)
{
    return a->key != b->key ? a->key < b->key : a->address < b->address;
}

static inline uint64_t address_of(const struct batch_request *request)
{
    return request->address;
}

static inline uint64_t key_of(const struct batch_request *request)
{
    return request->key;
}

DEFINE_SORT(sort_few, struct batch_request, request_before)
DEFINE_RADIX_SORT(sort_by_address, struct batch_request, address_of)
DEFINE_RADIX_SORT(sort_by_key, struct batch_request, key_of)

static void sort_requests(struct plan *plan)
{
    if (plan->sorted.count < RADIX) {
        sort_few(plan->sorted.items, plan->sorted.count);
        return;
    }
    sort_by_address(plan->sorted.items, plan->unique.items, plan->sorted.count);
    sort_by_key(plan->sorted.items, plan->unique.items, plan->sorted.count);
}

static bool is_key(const uint32_t *position, const struct plan *plan, const struct build_key *key)
{
    return bytes_equal(build_id_bytes(&plan->keys.items[*position].id), build_id_bytes(&key->id));
}

static bool find_key(struct plan *plan, const struct symlite_request *request, uint32_t *ret,
                     struct error *error)
{
    struct build_key key;
    if (!request_key(request, &key, error))
        return false;
    const uint32_t *known = hash_table_find(&plan->key_index, key.hash, is_key, plan, &key);
    *ret = known ? *known : (uint32_t)plan->keys.count;
    if (!known &&
        (!vec_push(&plan->keys, key) || !hash_table_add(&plan->key_index, key.hash, *ret)))
        return fail_nomem(error);
    return true;
}

static bool make_plan(struct plan *plan, const struct symlite_request *requests, size_t count,
                      struct result_builder *builder)
{
    if (!vec_reserve(&plan->sorted, count) || !vec_reserve(&plan->unique, count))
        return false;
    const struct symlite_request *keyed = NULL;
    uint32_t key = 0;
    for (uint32_t i = 0; i < count; i++) {
        const struct symlite_request *request = &requests[i];
        struct error error;
        if ((keyed && keyed->build_id == request->build_id &&
             keyed->build_id_size == request->build_id_size) ||
            find_key(plan, request, &key, &error)) {
            keyed = request;
            plan->sorted.items[plan->sorted.count++] =
                (struct batch_request){request->address, key, i};
        } else if (error.fault == FAULT_NOMEM || !result_add_error(builder, i, &error)) {
            return false;
        }
    }
    const struct batch_request *sorted = plan->sorted.items;
    sort_requests(plan);
    for (size_t i = 0; i < plan->sorted.count; i++)
        if (!i || request_before(&sorted[i - 1], &sorted[i]))
            plan->unique.items[plan->unique.count++] = sorted[i];
    return true;
}

static bool add_row(const struct plan *plan, const struct batch_row *row)
{
    size_t request = plan->unique.items[row->request].origin;
    if (!row->frame)
        return result_add_error(plan->builder, request, row->failure);
    return result_add_frame(plan->builder, request, row);
}

/* The connection is ours and in memory, so a step can only fail for want of memory. */
static bool read_rows(struct symlite *handle, const struct plan *plan)
{
    if (!plan->unique.count)
        return true;
    if (!handle->symbolize &&
        sqlite3_prepare_v2(handle->db, "SELECT arg_build_id FROM symbolize(?, 0)", -1,
                           &handle->symbolize, NULL) != SQLITE_OK)
        return false;
    sqlite3_stmt *query = handle->symbolize;
    struct batch batch = {plan->keys.items, plan->unique.items, plan->unique.count};
    int code = sqlite3_bind_pointer(query, 1, &batch, BATCH_POINTER, NULL);
    while (code == SQLITE_OK && (code = sqlite3_step(query)) == SQLITE_ROW) {
        const struct batch_row *row =
            sqlite3_value_pointer(sqlite3_column_value(query, 0), BATCH_ROW_POINTER);
        code = row && add_row(plan, row) ? SQLITE_OK : SQLITE_NOMEM;
    }
    sqlite3_reset(query);
    sqlite3_clear_bindings(query);
    return code == SQLITE_DONE;
}

/* Equal requests are sorted next to the one that was asked. */
static bool add_repeats(const struct plan *plan, size_t first_error)
{
    const struct batch_request *sorted = plan->sorted.items;
    struct result_builder *builder = plan->builder;
    for (size_t i = 0, next = first_error, end = builder->errors.count; i < plan->sorted.count;) {
        const struct batch_request *asked = &sorted[i];
        size_t failure = NO_FAILURE;
        if (next < end && builder->errors.items[next].request == asked->origin)
            failure = next++;
        while (++i < plan->sorted.count && !request_before(asked, &sorted[i]))
            if (!result_repeat(builder, sorted[i].origin, asked->origin, failure))
                return false;
    }
    return true;
}

static bool run_plan(struct symlite *handle, const struct plan *plan)
{
    size_t first_error = plan->builder->errors.count;
    return read_rows(handle, plan) && add_repeats(plan, first_error);
}

enum symlite_status symlite_symbolize(struct symlite *handle,
                                      const struct symlite_request *requests, size_t count,
                                      uint32_t flags, struct symlite_result **ret)
{
    struct error error;
    if ((count && !requests) || count > INT32_MAX ||
        flags & ~(SYMLITE_NO_FUNCTION | SYMLITE_NO_LINKAGE_NAME)) {
        error_set(&error, FAULT_INVALID, "the requests are NULL or too many, or a flag is unknown");
        return api_fail(&error);
    }
    struct result_builder builder = {handle->engine, flags, .request_count = count};
    struct plan plan = {.builder = &builder};
    bool ok = (result_start(&builder) && make_plan(&plan, requests, count, &builder) &&
               run_plan(handle, &plan) && result_finish(&builder, ret)) ||
              fail_nomem(&error);
    result_builder_clear(&builder);
    free(plan.keys.items);
    hash_table_clear(&plan.key_index);
    free(plan.sorted.items);
    free(plan.unique.items);
    return ok ? SYMLITE_OK : api_fail(&error);
}
