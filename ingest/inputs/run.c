#include "ingest/inputs/run.h"

#include "ingest/elf/open.h"
#include "ingest/inputs/turns.h"
#include "ingest/parallel.h"

/* Larger files get all the threads, one file at a time, which also bounds the memory in use. */
enum { SMALL_SIZE = 16 << 20 };

/* Builds are stored in the order of the inputs, which decides their bases and ages. For each
 * thread, so many may have been read and wait for that. */
enum { MOST_WAITING = 3 };

struct run {
    struct input_set *set;
    struct ingest_target *target;
    struct ingest_options options;
    input_done *done;
    pthread_mutex_t lock;
    VEC(struct input *) batch;
    size_t finished;
    struct turns turns; /* of the batch */
};

struct task {
    struct run *run;
    size_t number;
};

static void relay_warning(void *context, const char *message)
{
    const struct gather_events *events = &((struct task *)context)->run->set->events;
    events->warn(events->context, message);
}

static void relay_progress(void *context, const char *stage, uint64_t done, uint64_t total)
{
    const struct run *run = ((struct task *)context)->run;
    const struct gather_events *events = &run->set->events;
    if (run->batch.count == 1)
        events->progress(events->context, run->batch.items[0]->name, stage, done, total);
}

static void wait_for_turn(void *context)
{
    const struct task *task = context;
    turns_wait(&task->run->turns, task->number);
}

static bool ingest_task(void *context, size_t task, unsigned worker, struct error *error)
{
    (void)worker;
    struct run *run = context;
    turns_begin(&run->turns, task);
    struct ingest_options options = run->options;
    options.context = &(struct task){run, task};
    const struct input *input = run->batch.items[task];
    const struct gather_events *events = &run->set->events;
    struct elf_file *file = NULL;
    struct ingest_result result = {.outcome = INGEST_COMPANION};
    /* It has gone in with its binary. Alone it would get another id, or have other addresses. */
    bool ok = input->taken && !input->has_image && (!input->id || input->binary_has_moved);
    if (!ok && input_open(run->set, input, &file, error))
        ok = ingest_elf(run->target, file, input->name, &input->paths, &options, &result, error);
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
    turns_end(&run->turns, task);
    return true;
}

static bool is_small(const struct input_set *set, const struct input *input)
{
    size_t count;
    const struct input_key *others =
        inputs_with_key(&set->by_id, (struct bytes){input->id, input->id_size}, &count);
    return input->size < SMALL_SIZE && (!count || others[0].input->size < SMALL_SIZE);
}

/* With fewer files than threads, each gets a share of them. */
static bool run_batch(struct run *run, unsigned threads)
{
    size_t count = run->batch.count;
    if (!count)
        return true;
    if (!turns_init(&run->turns, count, threads))
        return false;
    run->options.threads = (unsigned)((threads + count - 1) / count);
    struct error never;
    parallel_for(threads * (1 + MOST_WAITING), count, ingest_task, run, &never);
    turns_clear(&run->turns);
    run->batch.count = 0;
    return true;
}

/* Copies of one build take turns, so that it is read once and its paths keep their order. */
static bool run_inputs(struct run *run, bool has_image, bool is_repeat, unsigned threads)
{
    for (size_t i = 0; i < run->set->inputs.count; i++) {
        struct input *input = &run->set->inputs.items[i];
        if (input->has_image != has_image || input->is_repeat != is_repeat)
            continue;
        bool runs_alone = is_repeat || threads == 1 || !is_small(run->set, input);
        if (runs_alone && !run_batch(run, threads))
            return false;
        if (!vec_push(&run->batch, input) || (runs_alone && !run_batch(run, threads)))
            return false;
    }
    return run_batch(run, threads);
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
    run.options.wait_to_store = wait_for_turn;
    bool ok = input_set_survey(set, threads) && run_inputs(&run, true, false, threads) &&
              run_inputs(&run, true, true, threads) && run_inputs(&run, false, false, threads) &&
              run_inputs(&run, false, true, threads);
    free(run.batch.items);
    return ok;
}
