#include "ingest/inputs/run.h"

#include "ingest/elf/open.h"
#include "ingest/parallel.h"

/* Larger files get all the threads, one file at a time, which also bounds the memory in use. */
enum { SMALL_SIZE = 16 << 20 };

struct run {
    struct input_set *set;
    struct ingest_target *target;
    struct ingest_options options;
    input_done *done;
    pthread_mutex_t lock;
    VEC(struct input *) batch;
    size_t finished;
    const struct input *alone; /* the one that has all the threads */
};

static void relay_warning(void *context, const char *message)
{
    const struct gather_events *events = &((struct run *)context)->set->events;
    events->warn(events->context, message);
}

static void relay_progress(void *context, const char *stage, uint64_t done, uint64_t total)
{
    const struct run *run = context;
    if (run->alone)
        run->set->events.progress(run->set->events.context, run->alone->name, stage, done, total);
}

static bool ingest_task(void *context, size_t task, unsigned worker, struct error *error)
{
    (void)worker;
    struct run *run = context;
    const struct input *input = run->batch.items[task];
    const struct gather_events *events = &run->set->events;
    struct elf_file *file = NULL;
    struct ingest_result result = {.outcome = INGEST_COMPANION};
    /* A debug file without an id has gone in with its binary, and must not get one of its own. */
    bool ok = input->taken && !input->id && !input->has_image;
    if (!ok && input_open(run->set, input, &file, error))
        ok = ingest_elf(run->target, file, input->name, &input->paths, &run->options, &result,
                        error);
    else if (!ok)
        error_prefix(error, "%s", input->name);
    elf_file_close(file);

    pthread_mutex_lock(&run->lock);
    /* Nobody asked for a core dump in a directory. */
    if (ok || input->named || error->fault != FAULT_FORMAT)
        run->done(events->context, input, &result, ok ? NULL : error);
    events->progress(events->context, input->name, "ingesting", ++run->finished,
                     run->set->inputs.count);
    pthread_mutex_unlock(&run->lock);
    return true;
}

/* Copies of one build take turns, so that it is read once and its paths keep their order. */
static bool may_run_beside_others(const struct input_set *set, const struct input *input)
{
    size_t count;
    const struct input_key *others =
        inputs_with_key(&set->by_id, (struct bytes){input->id, input->id_size}, &count);
    return !input->is_repeat && input->size < SMALL_SIZE &&
           (!count || others[0].input->size < SMALL_SIZE);
}

/* With fewer files than threads, each gets a share of them. */
static bool run_batch(struct run *run, bool has_image, bool small, unsigned threads)
{
    run->batch.count = 0;
    for (size_t i = 0; i < run->set->inputs.count; i++) {
        struct input *input = &run->set->inputs.items[i];
        if (input->has_image == has_image && may_run_beside_others(run->set, input) == small &&
            !vec_push(&run->batch, input))
            return false;
    }
    size_t count = run->batch.count;
    struct error error;
    if (small && count > 1 && threads > 1) {
        run->alone = NULL;
        run->options.threads = (unsigned)((threads + count - 1) / count);
        return parallel_for(threads, count, ingest_task, run, &error);
    }
    run->options.threads = threads;
    for (size_t i = 0; i < count; i++) {
        run->alone = run->batch.items[i];
        ingest_task(run, i, 0, &error);
    }
    return true;
}

/* Binaries go first. Each takes its debug file in with it, which then has nothing to add. */
bool input_set_ingest(struct input_set *set, struct ingest_target *target,
                      const struct ingest_options *options, input_done *done)
{
    unsigned threads = options->threads ?: core_count();
    struct run run = {set, target, *options, done, .lock = PTHREAD_MUTEX_INITIALIZER};
    run.options.inputs = set;
    run.options.warn = relay_warning;
    run.options.progress = relay_progress;
    run.options.context = &run;
    bool ok = input_set_survey(set, threads) && run_batch(&run, true, true, threads) &&
              run_batch(&run, true, false, threads) && run_batch(&run, false, true, threads) &&
              run_batch(&run, false, false, threads);
    free(run.batch.items);
    return ok;
}
