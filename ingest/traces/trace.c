/* What a recording holds, without repeats, on its way into the trace tables. */
#include "ingest/traces/trace.h"

#include <stdarg.h>
#include <stdio.h>

#include "ingest/traces/rows.h"
#include "schema/base/hash.h"
#include "schema/traces/trace_tables.h"

enum { MAX_WARNINGS = 10, MAX_EVENTS_TRIED = 32 };

void trace_clear(struct trace *trace)
{
    for (enum trace_table table = 0; table < TRACE_TABLES; table++) {
        sqlite3_finalize(trace->inserts[table]);
        sqlite3_finalize(trace->bulk_inserts[table]);
        intern_clear(&trace->keys[table]);
    }
    for (size_t i = 0; i < trace->modules.count; i++) {
        free((char *)trace->modules.items[i].clues.path);
        free(trace->modules.items[i].names.items);
    }
    for (size_t i = 0; i < trace->proven.count; i++)
        free(trace->proven.items[i].path);
    free(trace->proven.items);
    free(trace->weighted.items);
    free(trace->modules.items);
    free(trace->leaves.items);
    free(trace->stacks.items);
    hash_table_clear(&trace->stack_index);
    free(trace->stack_totals.items);
    free(trace->range_totals.items);
}

bool trace_event(struct trace *trace, const char *name, const char *unit, uint32_t *ret,
                 struct error *error)
{
    bool is_new;
    *ret = intern_words(&trace->keys[TABLE_EVENTS], NULL, 0, name, &is_new);
    if (!is_new)
        return *ret || fail_nomem(error);
    struct row row = row_begin(trace, TABLE_EVENTS, *ret);
    row_add_text(&row, name);
    row_add_text(&row, unit);
    return (vec_push(&trace->weighted, unit != NULL) || fail_nomem(error)) && row_end(&row, error);
}

bool trace_thread(struct trace *trace, int64_t pid, int64_t tid, const char *name, uint32_t *ret,
                  struct error *error)
{
    const uint64_t key[] = {(uint64_t)pid, (uint64_t)tid};
    bool is_new;
    *ret = intern_words(&trace->keys[TABLE_THREADS], key, COUNT_OF(key), name, &is_new);
    if (!is_new)
        return *ret || fail_nomem(error);
    struct row row = row_begin(trace, TABLE_THREADS, *ret);
    row_add_number(&row, pid);
    row_add_number(&row, tid);
    row_add_text(&row, name);
    return row_end(&row, error);
}

bool trace_mapping(struct trace *trace, const struct trace_mapping *mapping, struct error *error)
{
    struct row row = row_begin(trace, TABLE_MAPPINGS, 0);
    row_add_id(&row, TABLE_MODULES, mapping->module);
    row_add_number(&row, mapping->pid);
    row_add_if(&row, true, (int64_t)mapping->start);
    row_add_if(&row, true, (int64_t)mapping->end);
    row_add_if(&row, true, (int64_t)mapping->file_offset);
    return row_end(&row, error);
}

bool trace_location(struct trace *trace, struct trace_position position, uint32_t *ret,
                    struct error *error)
{
    enum position_kind kind = position.module ? position.kind : POSITION_RAW;
    const uint64_t key[] = {(uint64_t)position.module << 2 | kind, position.value};
    bool is_new;
    *ret = intern_words(&trace->keys[TABLE_LOCATIONS], key, COUNT_OF(key), position.name, &is_new);
    if (!is_new)
        return *ret || fail_nomem(error);

    const struct trace_builds *builds = &trace->options->builds;
    const struct build_id *build;
    struct leaf leaf = {position.value, position.module, kind == POSITION_ADDRESS};
    if (!trace_module_build(trace, position.module, &build, error) ||
        (build && kind == POSITION_FILE_OFFSET &&
         !builds->from_offset(builds->context, build, &position.range, position.value,
                              &leaf.has_address, &leaf.address, error)))
        return false;
    struct row row = row_begin(trace, TABLE_LOCATIONS, *ret);
    row_add_id(&row, TABLE_MODULES, position.module);
    row_add_build(&row, position.module);
    row_add_if(&row, leaf.has_address, (int64_t)leaf.address);
    row_add_if(&row, kind == POSITION_FILE_OFFSET, (int64_t)position.value);
    row_add_if(&row, kind == POSITION_RAW, (int64_t)position.value);
    row_add_text(&row, position.name && *position.name ? position.name : NULL);
    return (vec_push(&trace->leaves, leaf) || fail_nomem(error)) && row_end(&row, error);
}

bool trace_cut_location(struct trace *trace, uint32_t *ret, struct error *error)
{
    return trace_location(trace, (struct trace_position){.name = TRACE_CUT_STACK}, ret, error);
}

static bool is_stack(const uint32_t *number, const struct trace *trace, uint32_t caller,
                     uint32_t location)
{
    const struct stack *stack = &trace->stacks.items[*number - 1];
    return stack->caller == caller && stack->location == location;
}

bool trace_stack(struct trace *trace, uint32_t caller, uint32_t location, uint32_t *ret,
                 struct error *error)
{
    uint64_t hash = hash_mix(0, (uint64_t)caller << 32 | location);
    const uint32_t *known =
        hash_table_find(&trace->stack_index, hash, is_stack, trace, caller, location);
    if (known) {
        *ret = *known;
        return true;
    }
    if (!vec_push(&trace->stacks, (struct stack){caller, location, 0}))
        return fail_nomem(error);
    *ret = (uint32_t)trace->stacks.count;
    if (!hash_table_add(&trace->stack_index, hash, *ret))
        return fail_nomem(error);
    return true;
}

static void add_stack(struct row *row, size_t index)
{
    row_add_key(row, TABLE_STACKS, (uint32_t)index + 1);
    row_add_id(row, TABLE_STACKS, row->trace->stacks.items[index].caller);
    row_add_id(row, TABLE_LOCATIONS, row->trace->stacks.items[index].location);
}

/* Count a cost in, and set its weight to 0 if the event has none. */
static bool account(struct trace *trace, struct total *cost, struct error *error)
{
    if (!trace->weighted.items[cost->event - 1] || cost->weight == TRACE_NONE)
        cost->weight = 0;
    if (cost->hits < 0 || cost->weight < 0 ||
        __builtin_add_overflow(trace->hits, cost->hits, &trace->hits) ||
        __builtin_add_overflow(trace->weight, cost->weight, &trace->weight))
        return fail(error, FAULT_CORRUPT, "its counts are negative, or add up to more than 2^63");
    return true;
}

static bool add_to_range(struct trace *trace, struct total cost, struct error *error)
{
    const uint64_t key[] = {cost.start, cost.end, (uint64_t)cost.event << 32 | cost.module};
    bool is_new;
    uint32_t number = intern_words(&trace->keys[TABLE_RANGES], key, COUNT_OF(key), NULL, &is_new);
    if (!number || is_new)
        return (number && vec_push(&trace->range_totals, cost)) || fail_nomem(error);
    trace->range_totals.items[number - 1].hits += cost.hits;
    trace->range_totals.items[number - 1].weight += cost.weight;
    return true;
}

/* With very many events, one may get several totals for a stack, which add up all the same. */
static bool add_to_stack(struct trace *trace, struct total cost, struct error *error)
{
    uint32_t *number = &trace->stacks.items[cost.start - 1].total;
    for (uint32_t at = *number, tries = 0; at && tries < MAX_EVENTS_TRIED; tries++) {
        struct total *total = &trace->stack_totals.items[at - 1];
        if (total->event == cost.event) {
            total->hits += cost.hits;
            total->weight += cost.weight;
            return true;
        }
        at = (uint32_t)total->end;
    }
    cost.end = *number;
    if (trace->stack_totals.count >= INT32_MAX || !vec_push(&trace->stack_totals, cost))
        return fail_nomem(error);
    *number = (uint32_t)trace->stack_totals.count;
    return true;
}

static void add_sample(struct row *row, const struct trace_sample *sample)
{
    const struct trace *trace = row->trace;
    const struct leaf *leaf =
        &trace->leaves.items[trace->stacks.items[sample->stack - 1].location - 1];
    row_add_key(row, TABLE_SAMPLES, 0);
    row_add_id(row, TABLE_EVENTS, sample->event);
    row_add_id(row, TABLE_THREADS, sample->thread);
    row_add_number(row, sample->timestamp);
    row_add_number(row, sample->cpu);
    row_add_number(row, sample->hits);
    row_add_if(row, trace->weighted.items[sample->event - 1], sample->weight);
    row_add_id(row, TABLE_STACKS, sample->stack);
    row_add_build(row, leaf->module);
    row_add_if(row, leaf->has_address, (int64_t)leaf->address);
}

static void add_waiting_sample(struct row *row, size_t index)
{
    add_sample(row, &row->trace->waiting[index]);
}

static void add_stack_total(struct row *row, size_t index)
{
    const struct total *total = &row->trace->stack_totals.items[index];
    add_sample(row, &(struct trace_sample){total->event, 0, (uint32_t)total->start, TRACE_NONE,
                                           TRACE_NONE, total->hits, total->weight});
}

static bool write_waiting_samples(struct trace *trace, struct error *error)
{
    size_t count = trace->waiting_count;
    trace->waiting_count = 0;
    return rows_insert(trace, TABLE_SAMPLES, count, add_waiting_sample, error);
}

bool trace_sample(struct trace *trace, const struct trace_sample *given, struct error *error)
{
    struct trace_sample sample = *given;
    uint32_t nowhere;
    if (!sample.stack && !(trace_location(trace, (struct trace_position){0}, &nowhere, error) &&
                           trace_stack(trace, 0, nowhere, &sample.stack, error)))
        return false;
    struct total cost = {sample.stack, 0, sample.event, 0, sample.hits, sample.weight};
    if (!account(trace, &cost, error))
        return false;
    sample.weight = cost.weight;
    if (trace->options->totals_only)
        return add_to_stack(trace, cost, error);
    trace->sample_count++;
    trace->waiting[trace->waiting_count++] = sample;
    return trace->waiting_count < BULK_ROWS || write_waiting_samples(trace, error);
}

bool trace_label(struct trace *trace, const struct trace_label *label, struct error *error)
{
    if (trace->options->totals_only)
        return true;
    struct row row = row_begin(trace, TABLE_LABELS, 0);
    row_add_number(&row, trace->bases[TABLE_SAMPLES] + trace->sample_count);
    row_add_text(&row, label->key);
    if (label->text)
        row_add_text(&row, label->text);
    else
        row_add_if(&row, true, label->number);
    row_add_text(&row, label->unit);
    return row_end(&row, error);
}

bool trace_range(struct trace *trace, const struct trace_range *range, struct error *error)
{
    if (range->end <= range->start || range->end - range->start > UINT64_C(1) << 31 ||
        (range->start ^ range->end) >> 63)
        return fail(error, FAULT_CORRUPT, "0x%llx to 0x%llx is no range of code",
                    (unsigned long long)range->start, (unsigned long long)range->end);
    struct total cost = {range->start,  range->end,  range->event,
                         range->module, range->hits, range->weight};
    return account(trace, &cost, error) && add_to_range(trace, cost, error);
}

static bool write_range(struct trace *trace, const struct total *range, struct error *error)
{
    const struct build_id *build;
    if (!trace_module_build(trace, range->module, &build, error))
        return false;
    struct row row = row_begin(trace, TABLE_RANGES, 0);
    row_add_id(&row, TABLE_EVENTS, range->event);
    row_add_id(&row, TABLE_MODULES, range->module);
    row_add_build(&row, range->module);
    row_add_if(&row, true, (int64_t)range->start);
    row_add_if(&row, true, (int64_t)range->end);
    row_add_number(&row, range->hits);
    row_add_if(&row, trace->weighted.items[range->event - 1], range->weight);
    return row_end(&row, error);
}

static bool write_module(struct trace *trace, uint32_t number, struct error *error)
{
    const char *evidence;
    if (!trace_module_finish(trace, number, &evidence, error))
        return false;
    struct row row = row_begin(trace, TABLE_MODULES, number);
    row_add_text(&row, trace_module_clues(trace, number)->path);
    row_add_build(&row, number);
    row_add_text(&row, evidence);
    return row_end(&row, error);
}

static int compare_ranges(const void *left, const void *right)
{
    const struct total *a = left, *b = right;
    return COMPARE(a->event, b->event) ?: COMPARE(a->module, b->module) ?: COMPARE(a->start, b->start) ?: COMPARE(a->end, b->end);
}

bool trace_finish(struct trace *trace, struct error *error)
{
    bool ok = rows_insert(trace, TABLE_STACKS, trace->stacks.count, add_stack, error) &&
              write_waiting_samples(trace, error) &&
              rows_insert(trace, TABLE_SAMPLES, trace->stack_totals.count, add_stack_total, error);
    /* Lookups in address order are much faster. */
    vec_sort(&trace->range_totals, compare_ranges);
    for (size_t i = 0; ok && i < trace->range_totals.count; i++)
        ok = write_range(trace, &trace->range_totals.items[i], error);
    for (uint32_t i = 0; ok && i < trace->modules.count; i++)
        ok = write_module(trace, i + 1, error);
    return ok;
}

const char *trace_jit_directory(const struct trace *trace)
{
    return trace->options->jit_directory;
}

bool trace_is_unchained(const struct trace *trace)
{
    return trace->options->is_unchained;
}

void trace_opened(const struct trace *trace, const struct stat *status)
{
    if (trace->options->opened)
        trace->options->opened(status);
}

void trace_note_frame_pointers(struct trace *trace)
{
    trace->follows_frame_pointers = true;
}

void trace_lost(struct trace *trace, uint64_t count)
{
    trace->lost += MIN(count, INT64_MAX - trace->lost);
}

void trace_warn(struct trace *trace, const char *format, ...)
{
    if (!trace->options->warn || ++trace->warnings > MAX_WARNINGS + 1)
        return;
    struct error warning = {.message = "further warnings are left out"};
    va_list arguments;
    va_start(arguments, format);
    if (trace->warnings <= MAX_WARNINGS)
        vsnprintf(warning.message, sizeof(warning.message), format, arguments);
    va_end(arguments);
    error_prefix(&warning, "%s", trace->name);
    trace->options->warn(trace->options->context, warning.message);
}

void trace_cut_short(struct trace *trace, uint64_t offset)
{
    if (trace->is_cut)
        return;
    trace->is_cut = true;
    trace->warnings = MIN(trace->warnings, MAX_WARNINGS - 1);
    trace_warn(trace,
               "the recording is cut short (truncated) at byte %llu; what came before is used",
               (unsigned long long)offset);
}
