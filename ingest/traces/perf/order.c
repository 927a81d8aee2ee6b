#include "ingest/traces/perf/order.h"

/* Among equal times, as they came. */
static int compare_waiting(const void *left, const void *right)
{
    const struct waiting_record *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->at, b->at);
}

static void sort_waiting(struct perf_order *order)
{
    if (order->unsorted)
        vec_sort(&order->waiting, compare_waiting);
    order->unsorted = false;
}

/* Deliver the first `count` records, and close the gaps that their bodies leave. */
static bool deliver_first(struct perf_order *order, size_t count, struct error *error)
{
    if (!count)
        return true;
    buffer_reset(&order->spare);
    for (size_t i = 0; i < order->waiting.count; i++) {
        struct waiting_record item = order->waiting.items[i];
        struct bytes body = {order->bodies.data + item.at, item.size};
        if (i < count) {
            struct perf_record record = {item.type, item.misc,
                                         reader_at(body, 0, order->big_endian), item.offset};
            if (!order->deliver(order->context, &record, error))
                return false;
        } else {
            item.at = (uint32_t)order->spare.size;
            put_bytes(&order->spare, body.data, body.size);
            order->waiting.items[i - count] = item;
        }
    }
    order->waiting.count -= count;
    struct buffer emptied = order->bodies;
    order->bodies = order->spare;
    order->spare = emptied;
    return !order->bodies.failed || fail_nomem(error);
}

bool perf_order_add(struct perf_order *order, struct perf_record *record, uint64_t time,
                    struct error *error)
{
    if (!time || time == UINT64_MAX)
        return order->deliver(order->context, record, error);

    struct waiting_record item = {time,
                                  record->offset,
                                  (uint32_t)order->bodies.size,
                                  record->type,
                                  (uint16_t)reader_left(&record->body),
                                  record->misc};
    put_bytes(&order->bodies, record->body.at, item.size);
    if (order->bodies.failed || !vec_push(&order->waiting, item))
        return fail_nomem(error);
    order->unsorted |= time < order->latest;
    order->latest = MAX(order->latest, time);

    if (order->bodies.size + order->waiting.count * sizeof(item) < ORDER_MAX_BYTES)
        return true;
    sort_waiting(order);
    return deliver_first(order, order->waiting.count / 2, error);
}

bool perf_order_end_round(struct perf_order *order, struct error *error)
{
    sort_waiting(order);
    size_t count = vec_count_up_to(&order->waiting, order->latest_of_last_round);
    order->latest_of_last_round = order->latest;
    return deliver_first(order, count, error);
}

bool perf_order_finish(struct perf_order *order, struct error *error)
{
    sort_waiting(order);
    return deliver_first(order, order->waiting.count, error);
}

void perf_order_clear(struct perf_order *order)
{
    free(order->waiting.items);
    free(order->bodies.data);
    free(order->spare.data);
}
