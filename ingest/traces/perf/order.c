#include "ingest/traces/perf/order.h"

/* Among equal times, as they came. */
static int compare_waiting(const void *left, const void *right)
{
    const struct waiting_record *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->arrival, b->arrival);
}

static void sort_waiting(struct perf_order *order)
{
    if (order->unsorted)
        vec_sort(&order->waiting, compare_waiting);
    order->unsorted = false;
}

static struct bytes body_of(const struct perf_order *order, const struct waiting_record *item)
{
    return (struct bytes){item->lasting_body
                              ?: (item->is_old ? order->old_bodies : order->bodies).data + item->at,
                          item->size};
}

/* All that waits becomes old. At the end of a round none is old yet, so nothing need be copied. */
static bool grow_old(struct perf_order *order, bool compact)
{
    struct waiting_record *items = order->waiting.items;
    struct buffer kept = compact ? (struct buffer){0} : order->bodies;
    for (size_t i = 0; i < order->waiting.count; items[i++].is_old = true) {
        if (!compact || items[i].lasting_body)
            continue;
        struct bytes body = body_of(order, &items[i]);
        items[i].at = (uint32_t)kept.size;
        put_bytes(&kept, body.data, body.size);
    }
    if (compact)
        free(order->old_bodies.data);
    else
        order->bodies = order->old_bodies;
    order->old_bodies = kept;
    buffer_reset(&order->bodies);
    return !kept.failed;
}

/* A sample's registers and the top of its stack, and the stack's size at its end. */
static void fetch_ahead(struct bytes body)
{
    enum { CACHE_LINE = 64, FETCHED_SIZE = 1536 };
    for (size_t at = 0; at < MIN(body.size, FETCHED_SIZE); at += CACHE_LINE)
        __builtin_prefetch(body.data + at);
    __builtin_prefetch(body.data + body.size - MIN(body.size, 16));
}

static bool deliver_first(struct perf_order *order, size_t count, bool compact, struct error *error)
{
    struct waiting_record *items = order->waiting.items;
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count)
            fetch_ahead(body_of(order, &items[i + 1]));
        struct perf_record record = {items[i].type,
                                     items[i].misc,
                                     reader_at(body_of(order, &items[i]), 0, order->big_endian),
                                     items[i].offset,
                                     items[i].time,
                                     false};
        order->waiting_bytes -= sizeof(*items) + items[i].size;
        if (!order->deliver(order->context, &record, error))
            return false;
    }
    order->waiting.count -= count;
    for (size_t i = 0; i < order->waiting.count; i++) {
        items[i] = items[count + i];
        compact |= items[i].is_old;
    }
    return grow_old(order, compact) || fail_nomem(error);
}

bool perf_order_add(struct perf_order *order, struct perf_record *record, struct error *error)
{
    uint64_t time = record->time;
    if (!time || time == UINT64_MAX)
        return order->deliver(order->context, record, error);

    struct waiting_record item = {time,
                                  order->arrivals++,
                                  record->offset,
                                  record->lasts ? record->body.at : NULL,
                                  (uint32_t)order->bodies.size,
                                  record->type,
                                  (uint16_t)reader_left(&record->body),
                                  record->misc,
                                  false};
    if (!record->lasts)
        put_bytes(&order->bodies, record->body.at, item.size);
    order->waiting_bytes += sizeof(item) + item.size;
    if (order->bodies.failed || !vec_push(&order->waiting, item))
        return fail_nomem(error);
    order->unsorted |= time < order->latest;
    order->latest = MAX(order->latest, time);

    if (order->waiting_bytes < ORDER_MAX_BYTES)
        return true;
    sort_waiting(order);
    return deliver_first(order, order->waiting.count / 2, true, error);
}

bool perf_order_end_round(struct perf_order *order, struct error *error)
{
    sort_waiting(order);
    size_t count = vec_count_up_to(&order->waiting, order->latest_of_last_round);
    order->latest_of_last_round = order->latest;
    return deliver_first(order, count, false, error);
}

bool perf_order_finish(struct perf_order *order, struct error *error)
{
    sort_waiting(order);
    return deliver_first(order, order->waiting.count, false, error);
}

void perf_order_clear(struct perf_order *order)
{
    free(order->waiting.items);
    free(order->bodies.data);
    free(order->old_bodies.data);
}
