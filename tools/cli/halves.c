#include "tools/cli/halves.h"

#include "ingest/parallel.h"

enum { LARGE_BATCH = 20000, PIVOT_SAMPLES = 255 };

static int compare_addresses(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Once, so that each handle keeps meeting the same blocks. Without a second handle, one does it
 * all. */
static void divide(struct halves *halves, const uint64_t *addresses, size_t count)
{
    if (halves->of[1].handle || count < LARGE_BATCH || core_count() < 2 ||
        symlite_open(halves->archive, halves->options, &halves->of[1].handle))
        return;
    uint64_t samples[PIVOT_SAMPLES];
    for (size_t i = 0; i < PIVOT_SAMPLES; i++)
        samples[i] = addresses[i * (count / PIVOT_SAMPLES)];
    qsort(samples, PIVOT_SAMPLES, sizeof(*samples), compare_addresses);
    halves->pivot = samples[PIVOT_SAMPLES / 2];
}

static bool symbolize_half(void *context, size_t task, unsigned worker, struct error *error)
{
    (void)worker;
    struct half *half = &((struct halves *)context)->of[task];
    return !symlite_symbolize(half->handle, half->requests.items, half->requests.count, half->flags,
                              &half->result) ||
           fail_nomem(error);
}

bool halves_symbolize(struct halves *halves, const uint64_t *addresses, size_t count,
                      uint32_t flags)
{
    divide(halves, addresses, count);
    for (size_t i = 0; i < COUNT_OF(halves->of); i++) {
        symlite_result_free(halves->of[i].result);
        halves->of[i].result = NULL;
        halves->of[i].requests.count = 0;
        halves->of[i].flags = flags;
    }
    for (size_t i = 0; i < count; i++)
        if (!vec_push(
                &halves->of[half_of(halves, addresses[i])].requests,
                (struct symlite_request){halves->build.data, halves->build.size, addresses[i]}))
            return false;
    struct error unused;
    return parallel_for(count < LARGE_BATCH ? 1 : 2, halves->pivot ? 2 : 1, symbolize_half, halves,
                        &unused);
}

void halves_clear(struct halves *halves)
{
    for (size_t i = 0; i < COUNT_OF(halves->of); i++) {
        symlite_result_free(halves->of[i].result);
        symlite_close(halves->of[i].handle);
        free(halves->of[i].requests.items);
    }
}
