#include "ingest/spans.h"

#include "schema/base/sort.h"

static inline bool starts_before(const struct span *a, const struct span *b)
{
    return a->start < b->start;
}

DEFINE_SORT(sort_spans, struct span, starts_before)

static void heap_push(struct span *heap, size_t *count, struct span span)
{
    size_t at = (*count)++;
    for (; at && heap[(at - 1) / 2].owner < span.owner; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = span;
}

static void heap_pop(struct span *heap, size_t *count)
{
    struct span last = heap[--*count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < *count; at = child) {
        child += child + 1 < *count && heap[child + 1].owner > heap[child].owner;
        if (heap[child].owner <= last.owner)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
}

/* A sweep. The spans that have started form a heap in the part of the input already read. */
bool spans_paint(struct span *input, size_t count, spans *ret)
{
    ret->count = 0;
    sort_spans(input, count);
    size_t next = 0, active = 0;
    for (uint64_t at = 0; next < count || active;) {
        if (!active)
            at = input[next].start;
        while (next < count && input[next].start <= at)
            heap_push(input, &active, input[next++]);
        while (active && input[0].end <= at)
            heap_pop(input, &active);
        if (!active)
            continue;
        uint64_t end = next < count ? MIN(input[0].end, input[next].start) : input[0].end;
        struct span *last = ret->count ? &ret->items[ret->count - 1] : NULL;
        if (last && last->end == at && last->owner == input[0].owner)
            last->end = end;
        else if (!vec_push(ret, (struct span){at, end, input[0].owner}))
            return false;
        at = end;
    }
    return true;
}
