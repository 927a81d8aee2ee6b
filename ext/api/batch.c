/* symlite_symbolize(): sort the batch, drop its duplicates, and step symbolize() over it. */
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
    size_t answered; /* of the sorted ones */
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

static bool add_answer(struct result_builder *builder, const struct answer *answer,
                       const struct error *failure, const struct build_key *key, size_t request)
{
    if (failure)
        return failure->fault != FAULT_NOMEM && result_add_error(builder, request, failure);
    if (answer->build_known)
        return result_add_frames(builder, request, answer);
    struct error error;
    fail_unknown_build(&key->id, &error);
    return result_add_error(builder, request, &error);
}

/* It is that of the next sorted request, and of all that equal it. */
static bool take_answer(void *context, const struct answer *answer, const struct error *failure)
{
    struct plan *plan = context;
    const struct batch_request *request = &plan->sorted.items[plan->answered];
    bool ok = add_answer(plan->builder, answer, failure, &plan->keys.items[request->key],
                         request->origin);
    for (; ok && ++plan->answered < plan->sorted.count && !request_before(request, request + 1);
         request++)
        ok = result_repeat(plan->builder, request[1].origin, request->origin);
    return ok;
}

/* The connection is ours and in memory, so a step can only fail for want of memory. */
static bool run_plan(struct symlite *handle, struct plan *plan)
{
    if (!handle->symbolize && sqlite3_prepare_v2(handle->db, "SELECT depth FROM symbolize(?, 0)",
                                                 -1, &handle->symbolize, NULL) != SQLITE_OK)
        return false;
    struct batch batch = {plan->keys.items, plan->unique.items, plan->unique.count, take_answer,
                          plan};
    bool ok = sqlite3_bind_pointer(handle->symbolize, 1, &batch, BATCH_POINTER, NULL) == SQLITE_OK;
    while (ok && plan->answered < plan->sorted.count)
        ok = sqlite3_step(handle->symbolize) == SQLITE_ROW &&
             sqlite3_column_int(handle->symbolize, 0);
    sqlite3_reset(handle->symbolize);
    sqlite3_clear_bindings(handle->symbolize);
    return ok;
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
