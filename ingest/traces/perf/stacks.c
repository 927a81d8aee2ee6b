/* From a sample's addresses to a stack in the trace. */
#include "ingest/traces/perf/perf.h"
#include "schema/base/hash.h"

/* In a call chain, in place of the user's frames. A cookie follows, which a later record has too.
 */
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)

enum { BRANCH_CALL_STACK = 1 << 11, MAX_DEFERRED_FRAMES = 1 << 20 };

static bool add_frame(struct perf *perf, const struct perf_task *process, unsigned mode,
                      uint64_t address, struct error *error)
{
    uint32_t location;
    bool ok;
    if (mode == PERF_RECORD_MISC_CPUMODE_UNKNOWN)
        mode = perf_mapping_at(&perf->tasks, process, address) ? PERF_RECORD_MISC_USER
                                                               : PERF_RECORD_MISC_KERNEL;
    if (mode == PERF_RECORD_MISC_USER || mode == PERF_RECORD_MISC_KERNEL) {
        ok = perf_locate(perf, mode == PERF_RECORD_MISC_USER ? process : NULL, address, &location,
                         error);
    } else {
        struct trace_position position = {.kind = POSITION_RAW, .value = address};
        const char *name = mode_is_guest(mode) ? "[guest]" : "[hypervisor]";
        ok = trace_anonymous_module(perf->trace, name, &position.module, error) &&
             trace_location(perf->trace, position, &location, error);
    }
    return ok && (vec_push(&perf->frames, location) || fail_nomem(error));
}

static unsigned mode_of_context(uint64_t marker)
{
    switch (marker) {
    case PERF_CONTEXT_KERNEL:
        return PERF_RECORD_MISC_KERNEL;
    case PERF_CONTEXT_USER:
        return PERF_RECORD_MISC_USER;
    case PERF_CONTEXT_HV:
        return PERF_RECORD_MISC_HYPERVISOR;
    case PERF_CONTEXT_GUEST_USER:
        return PERF_RECORD_MISC_GUEST_USER;
    default:
        return PERF_RECORD_MISC_GUEST_KERNEL;
    }
}

struct chain_walk {
    const struct perf_task *process;
    struct reader chain;
    unsigned mode;
    bool is_deferred, in_user_mode;
    uint64_t cookie;
};

/* The kernel's chains do not mark the code that an interrupt stopped, nor the function to which a
 * retpoline is about to return. */
static bool is_exact_in_kernel(struct perf *perf, uint64_t callee, uint64_t address, bool *ret,
                               struct error *error)
{
    enum kernel_code above, before;
    if (!perf_kernel_code(perf, callee, &above, error) ||
        !perf_kernel_code(perf, address - 1, &before, error))
        return false;
    *ret = above == KERNEL_ENTRY || before == KERNEL_PADDING;
    return true;
}

/* The first address of each context is where it was interrupted. The others are return addresses,
 * in which Thumb code sets bit 0. */
static bool add_chain(struct perf *perf, struct chain_walk *walk, struct error *error)
{
    bool is_arm =
        !strncmp(perf->recorder->arch, "arm", 3) || !strncmp(perf->recorder->arch, "aarch64", 7);
    bool exact = true;
    uint64_t callee = 0;
    while (reader_left(&walk->chain)) {
        uint64_t address = read_u64(&walk->chain);
        if (address == CONTEXT_USER_DEFERRED) {
            walk->is_deferred = true;
            walk->cookie = read_u64(&walk->chain);
            break;
        }
        /* Only the kernel writes markers, and none follows the user's. What looks like one there
         * was on the stack of code without frame pointers. */
        if (address >= PERF_CONTEXT_MAX && (exact || walk->mode != PERF_RECORD_MISC_USER)) {
            walk->mode = mode_of_context(address);
            exact = true;
            continue;
        }
        /* simpleperf repeats the marker in front of the frames that it has unwound. */
        if (perf->is_simpleperf && address == PERF_CONTEXT_USER)
            continue;
        exact |= perf->is_simpleperf;
        if (!exact && walk->mode == PERF_RECORD_MISC_KERNEL &&
            !is_exact_in_kernel(perf, callee, address, &exact, error))
            return false;
        if (!exact && address > 1)
            address = (is_arm ? address & ~(uint64_t)1 : address) - 1;
        if (!add_frame(perf, walk->process, walk->mode, address, error))
            return false;
        exact = false;
        callee = address;
    }
    return true;
}

/* It does not if it is empty, or if --user-callchains or the like left that context out. */
static bool chain_has_leaf(const struct perf_sample *sample)
{
    struct reader chain = sample->chain;
    uint64_t first = read_u64(&chain);
    if (first < PERF_CONTEXT_MAX)
        return !chain.failed;
    return (!sample->mode || mode_of_context(first) == sample->mode) &&
           first != CONTEXT_USER_DEFERRED && read_u64(&chain) < PERF_CONTEXT_MAX && !chain.failed;
}

/* --call-graph lbr: the calls that have not returned. They are the calls' own addresses. */
static bool add_branch_calls(struct perf *perf, const struct perf_task *process,
                             const struct perf_sample *sample, struct error *error)
{
    struct reader branches = sample->branches;
    while (reader_left(&branches)) {
        uint64_t from = read_u64(&branches);
        read_bytes(&branches, 2 * sizeof(uint64_t));
        if (!add_frame(perf, process, PERF_RECORD_MISC_USER, from, error))
            return false;
    }
    return true;
}

/* Cut a chain after the first of the user's addresses. */
static struct reader without_user_callers(struct reader chain)
{
    struct reader rest = chain;
    while (reader_left(&rest) && read_u64(&rest) != PERF_CONTEXT_USER)
        continue;
    read_u64(&rest);
    chain.end = rest.at;
    return chain;
}

static bool has_user_frames(struct reader chain)
{
    while (reader_left(&chain)) {
        uint64_t marker = read_u64(&chain);
        if (marker == PERF_CONTEXT_USER || marker == CONTEXT_USER_DEFERRED)
            return reader_left(&chain);
    }
    return false;
}

static bool collect_frames(struct perf *perf, const struct perf_sample *sample,
                           struct chain_walk *walk, struct error *error)
{
    bool by_branches =
        sample->event->branch_sample_type & BRANCH_CALL_STACK && reader_left(&sample->branches);
    walk->chain = by_branches ? without_user_callers(sample->chain) : sample->chain;
    walk->mode = sample->mode;
    perf->frames.count = 0;
    if (!by_branches && !has_user_frames(sample->chain) && perf_can_unwind(perf, sample))
        return (sample->mode == PERF_RECORD_MISC_USER || chain_has_leaf(sample) ||
                add_frame(perf, walk->process, sample->mode, sample->ip, error)) &&
               add_chain(perf, walk, error) && perf_unwind(perf, walk->process, sample, error);
    if (!by_branches && has_user_frames(sample->chain))
        trace_note_frame_pointers(perf->trace);
    perf->unwound_none += sample->user_stack.size && !has_user_frames(sample->chain);
    if (sample->has_ip && !chain_has_leaf(sample) &&
        !add_frame(perf, walk->process, sample->mode, sample->ip, error))
        return false;
    return add_chain(perf, walk, error) &&
           (!by_branches || add_branch_calls(perf, walk->process, sample, error));
}

/* Put locations, given innermost first, inside a stack. */
static bool extend_stack(struct trace *trace, const location_list *locations, size_t first,
                         size_t count, uint32_t *stack, struct error *error)
{
    while (count--) {
        if (!trace_stack(trace, *stack, locations->items[first + count], stack, error))
            return false;
    }
    return true;
}

static bool release_deferred(struct perf *perf, struct deferred_samples *deferred,
                             uint32_t user_stack, struct error *error)
{
    size_t first = 0;
    for (size_t i = 0; i < deferred->samples.count; i++) {
        struct deferred_sample *item = &deferred->samples.items[i];
        item->sample.stack = user_stack;
        size_t depth = user_stack && item->in_user_mode ? 0 : item->depth;
        if (!extend_stack(perf->trace, &deferred->locations, first, depth, &item->sample.stack,
                          error) ||
            !trace_sample(perf->trace, &item->sample, error))
            return false;
        first += item->depth;
    }
    deferred->samples.count = deferred->locations.count = 0;
    return true;
}

static bool defer(struct perf *perf, int64_t tid, const struct chain_walk *walk,
                  const struct trace_sample *row, struct error *error)
{
    uint64_t *number = word_map_put(&perf->deferred_by_tid, (uint64_t)tid);
    if (!number || (!*number && !vec_push(&perf->deferred, (struct deferred_samples){0})))
        return fail_nomem(error);
    *number = *number ? *number : perf->deferred.count;
    struct deferred_samples *deferred = &perf->deferred.items[*number - 1];

    /* Another cookie means that the thread has left the kernel since, and the record was lost. */
    if ((deferred->cookie != walk->cookie || deferred->locations.count > MAX_DEFERRED_FRAMES) &&
        !release_deferred(perf, deferred, 0, error))
        return false;
    deferred->cookie = walk->cookie;
    for (size_t i = 0; i < perf->frames.count; i++) {
        if (!vec_push(&deferred->locations, perf->frames.items[i]))
            return fail_nomem(error);
    }
    return vec_push(&deferred->samples,
                    (struct deferred_sample){*row, perf->frames.count, walk->in_user_mode}) ||
           fail_nomem(error);
}

static bool store(struct perf *perf, const struct perf_event *event, int64_t tid,
                  const struct chain_walk *walk, struct trace_sample *row, struct error *error)
{
    if (!event || !event->number) {
        perf->strays += !event;
        return true;
    }
    row->event = event->number;
    return walk->is_deferred ? defer(perf, tid, walk, row, error)
                             : trace_sample(perf->trace, row, error);
}

/* With `:S` a sample stands for each counter of its group that has moved, weighing what it gained.
 */
static bool store_counters(struct perf *perf, struct perf_sample *sample,
                           const struct chain_walk *walk, struct trace_sample *row,
                           struct error *error)
{
    struct perf_counter counter;
    while (perf_next_counter(sample, &counter)) {
        uint64_t owner = sample->event->inherit ? (uint64_t)sample->tid : 0;
        uint64_t *total = word_map_put(&perf->counter_totals, hash_mix(0, counter.id) ^ owner);
        if (!total)
            return fail_nomem(error);
        /* A total that falls is that of a new thread with an old number. */
        uint64_t gain = counter.value - (counter.value < *total ? 0 : *total);
        *total = counter.value;
        row->weight = (int64_t)MIN(gain, INT64_MAX);
        if (gain && !store(perf, perf_event_with_id(&perf->events, counter.id), sample->tid, walk,
                           row, error))
            return false;
    }
    return true;
}

static bool start_row(struct perf *perf, struct perf_task *process,
                      const struct perf_sample *sample, struct trace_sample *ret,
                      struct error *error)
{
    uint64_t type = sample->event->sample_type;
    *ret = (struct trace_sample){
        .timestamp = type & PERF_SAMPLE_TIME ? (int64_t)sample->time : TRACE_NONE,
        .cpu = sample->cpu,
        .hits = 1,
        .weight =
            type & PERF_SAMPLE_PERIOD || sample->period ? (int64_t)sample->period : TRACE_NONE,
    };
    if (!(type & PERF_SAMPLE_TID))
        return true;
    /* The main thread names the process, even if it never runs. */
    if (process->name[0] && !perf_task_thread(process, perf->trace, &ret->thread, error))
        return false;
    struct perf_task *task = perf_task_get(&perf->tasks, sample->pid, sample->tid);
    return task ? perf_task_thread(task, perf->trace, &ret->thread, error) : fail_nomem(error);
}

bool perf_take_sample(struct perf *perf, struct perf_record *record, struct error *error)
{
    const struct perf_event *event = perf_event_of(&perf->events, record);
    if (!event) {
        perf->strays++;
        return true;
    }
    struct perf_sample sample;
    if (!perf_sample_parse(event, record, &sample))
        return fail_record(error, record);
    struct perf_task *process = perf_task_get(&perf->tasks, sample.pid, sample.pid);
    if (!process)
        return fail_nomem(error);
    if (sample.mode == PERF_RECORD_MISC_USER)
        perf_process_runs(process);

    struct chain_walk walk = {process, .in_user_mode = sample.mode == PERF_RECORD_MISC_USER};
    struct trace_sample row;
    if (!perf_events_announce(&perf->events, perf->trace, error) ||
        !start_row(perf, process, &sample, &row, error) ||
        !collect_frames(perf, &sample, &walk, error))
        return false;
    if (!walk.is_deferred &&
        !extend_stack(perf->trace, &perf->frames, 0, perf->frames.count, &row.stack, error))
        return false;
    if (reader_left(&sample.counters) && event->read_format & PERF_FORMAT_ID)
        return store_counters(perf, &sample, &walk, &row, error);
    return store(perf, event, sample.tid, &walk, &row, error);
}

bool perf_take_deferred_chain(struct perf *perf, struct perf_record *record, struct error *error)
{
    const struct perf_event *event = perf_event_of(&perf->events, record);
    if (!event)
        return true;
    struct perf_stamp stamp = perf_stamp_of(event, record);
    uint64_t cookie = read_u64(&record->body), count = read_u64(&record->body);
    struct chain_walk walk = {.process = perf_task_get(&perf->tasks, stamp.pid, stamp.pid),
                              .chain = read_array(&record->body, count, sizeof(uint64_t)),
                              .mode = PERF_RECORD_MISC_USER};
    if (record->body.failed)
        return fail_record(error, record);
    if (!walk.process)
        return fail_nomem(error);

    uint64_t number = word_map_get(&perf->deferred_by_tid, (uint64_t)stamp.tid);
    struct deferred_samples *deferred = number ? &perf->deferred.items[number - 1] : NULL;
    if (!deferred || !deferred->samples.count || deferred->cookie != cookie)
        return true;
    uint32_t stack = 0;
    perf->frames.count = 0;
    return add_chain(perf, &walk, error) &&
           extend_stack(perf->trace, &perf->frames, 0, perf->frames.count, &stack, error) &&
           release_deferred(perf, deferred, stack, error);
}

bool perf_finish_samples(struct perf *perf, struct error *error)
{
    perf_report_unwinding(perf);
    for (size_t i = 0; i < perf->deferred.count; i++) {
        if (!release_deferred(perf, &perf->deferred.items[i], 0, error))
            return false;
    }
    return true;
}
