#include "ingest/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "schema/base/vec.h"

struct run {
    parallel_task *task;
    void *context;
    size_t count;
    atomic_size_t next;
    atomic_uint workers;
    atomic_bool failed;
    struct error *error;
};

unsigned core_count(void)
{
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof(cores), &cores) ? 1 : CPU_COUNT(&cores);
    return (unsigned)MIN(count, MAX_THREADS);
}

static void work(struct run *run, unsigned worker)
{
    struct error error;
    for (size_t task; !run->failed && (task = run->next++) < run->count;)
        if (!run->task(run->context, task, worker, &error) && !atomic_exchange(&run->failed, true))
            *run->error = error;
}

static void *helper_main(void *context)
{
    struct run *run = context;
    work(run, ++run->workers);
    return NULL;
}

bool parallel_for(unsigned threads, size_t count, parallel_task *task, void *context,
                  struct error *error)
{
    struct run run = {task, context, count, .error = error};
    pthread_t helpers[MAX_THREADS];
    size_t started = 0, wanted = MIN(MIN(threads, count), MAX_THREADS);
    while (started + 1 < wanted && !pthread_create(&helpers[started], NULL, helper_main, &run))
        started++;
    work(&run, 0);
    while (started)
        pthread_join(helpers[--started], NULL);
    return !run.failed;
}
