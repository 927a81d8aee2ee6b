#include "tools/report/profile_slices.h"

#include <inttypes.h>
#include <stdio.h>

#include "schema/base/path.h"
#include "schema/base/rows_by_id.h"
#include "schema/base/words.h"
#include "schema/traces/trace_tables.h"
#include "tools/report/profile_labels.h"

enum { KERNEL_NAME_SIZE = 15, MOST_CHOSEN_STEPS = 20, MAX_LISTED = 20 };

struct slice_event {
    uint64_t id;
    int64_t recording, first_time;
    const char *path;
};

struct slice_thread {
    uint64_t id;
    struct task_names names;
    bool is_wanted;
};

static const struct task_names nobody = {-1, -1, NULL, NULL};

/* A process has the last name of its main thread, or else that of its first. */
static const char threads_query[] =
    "SELECT id, ifnull(pid, -1), ifnull(tid, -1), name, iif(pid IS NULL, NULL, first_value(name) "
    "OVER ("
    " PARTITION BY recording_id, pid ORDER BY tid IS pid DESC, iif(tid IS pid, -id, id)))"
    " FROM threads WHERE id > 0 AND recording_id IN " LOADED_RECORDINGS " ORDER BY id";

static const char events_query[] = "SELECT e.id, recording_id, path, 0, 0 FROM events AS e LEFT "
                                   "JOIN recordings AS r ON r.id = recording_id"
                                   " WHERE e.id > 0 AND e.id IN " LOADED_EVENTS " ORDER BY e.id";

static const char timed_events_query[] =
    "SELECT e.id, recording_id, path, first, last FROM events AS e LEFT JOIN recordings AS r ON "
    "r.id = recording_id"
    " LEFT JOIN (SELECT recording_id, min(timestamp) AS first, max(timestamp) AS last FROM samples"
    "  JOIN events ON events.id = event_id GROUP BY 1) USING (recording_id)"
    " WHERE e.id > 0 AND e.id IN " LOADED_EVENTS " ORDER BY e.id";

/* The kernel keeps only the start of a name. */
static bool is_task(const char *wanted, int64_t number, const char *name)
{
    uint64_t parsed;
    if (number >= 0 && parse_integer(bytes_of_string(wanted), &parsed) &&
        parsed == (uint64_t)number)
        return true;
    return name && (!strcmp(wanted, name) ||
                    (strlen(name) == KERNEL_NAME_SIZE && !strncmp(wanted, name, KERNEL_NAME_SIZE)));
}

static bool is_of(const char *wanted, enum slice_kind kind, const struct task_names *names)
{
    return kind == SLICE_PROCESS ? is_task(wanted, names->pid, names->process)
                                 : is_task(wanted, names->tid, names->thread);
}

static bool is_listed(const strings *wanted, enum slice_kind kind, const struct task_names *names)
{
    for (size_t i = 0; i < wanted->count; i++)
        if (is_of(wanted->items[i], kind, names))
            return true;
    return !wanted->count;
}

static bool read_thread(void *context, sqlite3_stmt *row, struct error *error)
{
    struct slicer *slicer = context;
    const struct slicing *slicing = &slicer->loader->filter.slicing;
    struct task_names names = {sqlite3_column_int64(row, 1), sqlite3_column_int64(row, 2),
                               loader_column_text(slicer->loader, row, 3),
                               loader_column_text(slicer->loader, row, 4)};
    bool is_wanted = is_listed(&slicing->processes, SLICE_PROCESS, &names) &&
                     is_listed(&slicing->threads, SLICE_THREAD, &names);
    return vec_push(&slicer->threads,
                    (struct slice_thread){column_word(row, 0), names, is_wanted}) ||
           fail_nomem(error);
}

static bool read_event(void *context, sqlite3_stmt *row, struct error *error)
{
    struct slicer *slicer = context;
    struct slice_event event = {column_word(row, 0), sqlite3_column_int64(row, 1),
                                sqlite3_column_int64(row, 3),
                                loader_column_text(slicer->loader, row, 2)};
    if (sqlite3_column_type(row, 4) != SQLITE_NULL)
        slicer->span = MAX(slicer->span,
                           (int64_t)MIN(column_word(row, 4) - column_word(row, 3), INT64_MAX / 4));
    return vec_push(&slicer->events, event) || fail_nomem(error);
}

/* It is kept. */
static const char *task_label(struct loader *loader, enum slice_kind kind,
                              const struct task_names *names)
{
    const char *name = kind == SLICE_PROCESS ? names->process : names->thread;
    int64_t number = kind == SLICE_PROCESS ? names->pid : names->tid;
    char text[300];
    if (number < 0 || loader->filter.slicing.hides_numbers)
        return name
                   ?: loader_keep_text(loader, kind == SLICE_PROCESS ? "[unknown process]"
                                                                     : "[unknown thread]");
    snprintf(text, sizeof(text), "%.255s (%" PRId64 ")", name ?: slice_name(kind), number);
    return loader_keep_text(loader, text);
}

static bool fail_absent(struct slicer *slicer, enum slice_kind kind, const char *wanted,
                        struct error *error)
{
    struct intern seen = {0};
    struct buffer list = {0};
    for (size_t i = 0; i < slicer->threads.count && seen.ends.count < MAX_LISTED; i++) {
        const char *label = task_label(slicer->loader, kind, &slicer->threads.items[i].names);
        bool is_new = false;
        intern_add(&seen, bytes_of_string(label), &is_new);
        put_text(&list, is_new && list.size ? ", " : "");
        put_text(&list, is_new ? label : "");
    }
    error_set(error, FAULT_NOT_FOUND, "it has no %s '%s'; it has: %.*s", slice_name(kind), wanted,
              (int)list.size ?: 4, list.size ? (char *)list.data : "none");
    intern_clear(&seen);
    free(list.data);
    return false;
}

static bool check_tasks(struct slicer *slicer, const strings *wanted, enum slice_kind kind,
                        struct error *error)
{
    for (size_t i = 0; i < wanted->count; i++) {
        size_t at = 0;
        while (at < slicer->threads.count &&
               !is_of(wanted->items[i], kind, &slicer->threads.items[at].names))
            at++;
        if (at == slicer->threads.count)
            return fail_absent(slicer, kind, wanted->items[i], error);
    }
    return true;
}

/* 1, 2 or 5 times a power of ten. */
static int64_t choose_step(int64_t span)
{
    for (int64_t power = 1000;; power *= 10)
        for (int64_t factor = 1; factor <= 5; factor = factor * 5 / 2)
            if (span / (factor * power) < MOST_CHOSEN_STEPS)
                return factor * power;
}

bool slicer_start(struct slicer *slicer, struct error *error)
{
    struct loader *loader = slicer->loader;
    const struct slicing *slicing = &loader->filter.slicing;
    bool is_timed = slicing_needs_times(slicing);
    slicer->span = -1;
    if (!loader_each_row(loader, threads_query, read_thread, slicer, error) ||
        !loader_each_row(loader, is_timed ? timed_events_query : events_query, read_event, slicer,
                         error))
        return false;
    if (is_timed && slicer->span < 0)
        return fail(error, FAULT_NOT_FOUND, "its samples have no times");
    if (slicing_needs_threads(slicing) && !slicer->threads.count)
        return fail(error, FAULT_NOT_FOUND, "its samples have no processes or threads");
    slicer->step =
        slicing->step
            ?: choose_step((slicing->until ? MIN(slicing->until, slicer->span) : slicer->span) -
                           slicing->from);
    return check_tasks(slicer, &slicing->processes, SLICE_PROCESS, error) &&
           check_tasks(slicer, &slicing->threads, SLICE_THREAD, error) &&
           (!loader->filter.keeps_labels || labels_prepare(loader, &slicer->labels, error));
}

void slicer_clear(struct slicer *slicer)
{
    sqlite3_finalize(slicer->labels);
    intern_clear(&slicer->keys);
    intern_clear(&slicer->root_keys);
    free(slicer->threads.items);
    free(slicer->events.items);
    free(slicer->slices.items);
    free(slicer->roots.items);
}

struct sample_place {
    const struct task_names *names;
    const struct slice_event *event;
    int64_t period; /* which step of time; -1 if it has no time */
};

static const char *time_label(const struct slicer *slicer, int64_t period)
{
    char text[96] = "[unknown time]";
    int decimals = 9;
    for (int64_t rest = slicer->step; decimals && rest % 10 == 0; rest /= 10)
        decimals--;
    double step = (double)slicer->step / SECOND;
    if (period >= 0)
        snprintf(text, sizeof(text), "%.*f-%.*f s", decimals, (double)period * step, decimals,
                 (double)(period + 1) * step);
    return loader_keep_text(slicer->loader, text);
}

static const char *label_of(const struct slicer *slicer, enum slice_kind kind,
                            struct sample_place place)
{
    if (kind == SLICE_TIME)
        return time_label(slicer, place.period);
    if (kind != SLICE_RECORDING)
        return task_label(slicer->loader, kind, place.names);
    char text[300];
    snprintf(text, sizeof(text), "%.255s (%" PRId64 ")", basename(place.event->path ?: "recording"),
             place.event->recording);
    return loader_keep_text(slicer->loader, text);
}

/* A stack of one frame for each kind of slice. False when memory runs out. */
static bool find_root(struct slicer *slicer, struct sample_place place, uint32_t *ret)
{
    struct profile *profile = slicer->loader->profile;
    *ret = NO_CALLER;
    for (const enum slice_kind *by = slicer->loader->filter.slicing.by; *by; by++) {
        struct profile_function function = {label_of(slicer, *by, place), .slice = *by};
        function.order = *by == SLICE_TIME ? (uint32_t)MIN(place.period + 1, INT32_MAX) : 0;
        bool is_new;
        uint32_t number = intern_words(
            &slicer->root_keys, (uint64_t[]){*ret, (uintptr_t)function.name}, 2, NULL, &is_new);
        struct profile_location location = {0};
        struct profile_stack stack = {*ret, .location = (uint32_t)profile->locations.count};
        if (!number ||
            (is_new && !(loader_add_lone_frame(slicer->loader, function, &location.frame) &&
                         vec_push(&profile->locations, location) &&
                         vec_push(&slicer->roots, (uint32_t)profile->stacks.count) &&
                         vec_push(&profile->stacks, stack))))
            return false;
        *ret = slicer->roots.items[number - 1];
    }
    return true;
}

static bool find_slice(struct slicer *slicer, struct sample_place place, uint32_t labels,
                       const struct slice **ret)
{
    const struct slicing *slicing = &slicer->loader->filter.slicing;
    const uint64_t key[] = {slicing_needs_threads(slicing) ? (uintptr_t)place.names : 0,
                            (uintptr_t)place.event, (uint64_t)place.period, labels};
    bool is_new;
    uint32_t number = intern_words(&slicer->keys, key, COUNT_OF(key), NULL, &is_new);
    struct slice slice = {.labels = labels};
    if (!number || (is_new && !find_root(slicer, place, &slice.root)))
        return false;
    slice.number = labels ?: is_new ? slice.root + 1 : 0;
    if (is_new && !vec_push(&slicer->slices, slice))
        return false;
    *ret = &slicer->slices.items[number - 1];
    return true;
}

bool slicer_take(struct slicer *slicer, sqlite3_stmt *row, int first, const struct slice **ret,
                 struct error *error)
{
    const struct profile_filter *filter = &slicer->loader->filter;
    const struct slicing *slicing = &filter->slicing;
    const struct slice_thread *thread =
        vec_find_by_id(&slicer->threads, column_word(row, first + 1));
    struct sample_place place = {thread ? &thread->names : &nobody,
                                 vec_find_by_id(&slicer->events, column_word(row, first + 2)), -1};
    *ret = NULL;
    if (!place.event ||
        (thread ? !thread->is_wanted : slicing->processes.count || slicing->threads.count))
        return true;
    bool has_time = sqlite3_column_type(row, first + 3) != SQLITE_NULL;
    int64_t time = (int64_t)MIN(column_word(row, first + 3) - (uint64_t)place.event->first_time,
                                INT64_MAX / 4);
    if ((slicing->from || slicing->until) &&
        (!has_time || time < slicing->from || (slicing->until && time >= slicing->until)))
        return true;
    if (has_time && slicing_divides_by(slicing, SLICE_TIME))
        place.period = time / slicer->step;
    uint32_t labels = 0;
    if (filter->keeps_labels &&
        !labels_find(slicer->loader, slicer->labels, sqlite3_column_int64(row, first), place.names,
                     &labels, error))
        return false;
    return find_slice(slicer, place, labels, ret) || fail_nomem(error);
}

bool slicer_each_recording(struct slicer *slicer,
                           bool (*load)(struct loader *loader, struct error *error),
                           struct error *error)
{
    struct loader *loader = slicer->loader;
    if (!slicing_divides_by(&loader->filter.slicing, SLICE_RECORDING))
        return load(loader, error);
    for (size_t i = 0; i < slicer->events.count; i++) {
        const struct slice_event *event = &slicer->events.items[i];
        if (i && event->recording == event[-1].recording)
            continue;
        loader->filter.recording = event->recording;
        if (!(find_root(slicer, (struct sample_place){&nobody, event, -1}, &loader->range_root) ||
              fail_nomem(error)) ||
            !load(loader, error))
            return false;
    }
    return true;
}
