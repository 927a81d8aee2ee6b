#include "ingest/traces/perf/tasks.h"

#include <stdio.h>

/* On a COMM record it marks an exec. On a FORK, that perf has made it up for a running process,
 * whose own mappings follow. */
enum { MISC_EXEC = 1 << 13 };
/* A small file could otherwise ask for many copies of a large map. */
enum { MAX_INHERITED_SPANS = 1 << 25 };

struct perf_task *perf_task_get(struct perf_tasks *tasks, int64_t pid, int64_t tid)
{
    uint64_t *number = word_map_put(&tasks->by_tid, (uint64_t)tid);
    if (!number)
        return NULL;
    if (!*number) {
        struct perf_task *task = calloc(1, sizeof(*task));
        if (!task || !vec_push(&tasks->list, task)) {
            free(task);
            return NULL;
        }
        *task = (struct perf_task){.pid = pid, .tid = tid};
        if (!tid)
            snprintf(task->name, sizeof(task->name), "swapper");
        *number = tasks->list.count;
    }
    struct perf_task *task = tasks->list.items[*number - 1];
    if (task->pid != pid) {
        task->pid = pid;
        task->thread = 0;
    }
    return task;
}

static void forget_maps(struct perf_task *task)
{
    free(task->map.items);
    free(task->map_before_exec.items);
    task->map = task->map_before_exec = (spans){0};
}

static bool inherit_map(struct perf_tasks *tasks, struct perf_task *child, const spans *map,
                        struct error *error)
{
    if (!map->count)
        return true;
    tasks->inherited_spans += map->count;
    if (tasks->inherited_spans > MAX_INHERITED_SPANS) {
        tasks->inherited_spans = map->count;
        for (size_t i = 0; i < tasks->list.count; i++) {
            const struct perf_task *task = tasks->list.items[i];
            tasks->inherited_spans += task->map.count + task->map_before_exec.count;
        }
        if (tasks->inherited_spans > MAX_INHERITED_SPANS / 2)
            return fail(error, FAULT_NOMEM, "its processes have more than %d mappings at once",
                        MAX_INHERITED_SPANS / 2);
    }
    if (!vec_reserve(&child->map, map->count))
        return fail_nomem(error);
    memcpy(child->map.items, map->items, map->count * sizeof(*map->items));
    child->map.count = map->count;
    return true;
}

bool perf_tasks_fork(struct perf_tasks *tasks, struct perf_record *record, uint64_t time,
                     struct error *error)
{
    struct reader *body = &record->body;
    int32_t pid = (int32_t)read_u32(body), parent_pid = (int32_t)read_u32(body);
    int32_t tid = (int32_t)read_u32(body), parent_tid = (int32_t)read_u32(body);
    if (body->failed)
        return fail_record(error, record);
    const struct perf_task *parent = perf_task_get(tasks, parent_pid, parent_tid);
    const struct perf_task *parent_process = perf_task_get(tasks, parent_pid, parent_pid);
    struct perf_task *child = perf_task_get(tasks, pid, tid);
    if (!parent || !parent_process || !child)
        return fail_nomem(error);
    if (child == parent || child == parent_process)
        return true;

    /* The number may have been another's. */
    forget_maps(child);
    child->thread = 0;
    child->born = time;
    memcpy(child->name, parent->name, sizeof(child->name));
    return pid != tid || record->misc & MISC_EXEC ||
           inherit_map(tasks, child, &parent_process->map, error);
}

bool perf_tasks_comm(struct perf_tasks *tasks, struct perf_record *record, uint64_t time,
                     struct error *error)
{
    struct reader *body = &record->body;
    int32_t pid = (int32_t)read_u32(body), tid = (int32_t)read_u32(body);
    const char *name = read_string(body);
    if (body->failed)
        return fail_record(error, record);
    struct perf_task *task = perf_task_get(tasks, pid, tid);
    if (!task)
        return fail_nomem(error);
    snprintf(task->name, sizeof(task->name), "%s", name);
    task->thread = 0;
    if (record->misc & MISC_EXEC) {
        free(task->map_before_exec.items);
        task->map_before_exec = task->map;
        task->map = (spans){0};
        task->born = task->born ?: time;
    }
    return true;
}

/* Cut a range out of a map, and put it back as `span` if `fill`. */
static bool replace_range(spans *map, struct span span, bool fill)
{
    if (!vec_reserve(map, map->count + 2))
        return false;
    size_t first = spans_from(map, span.start), last = vec_count_up_to(map, span.end - 1);
    struct span pieces[3];
    size_t count = 0;
    if (first < last && map->items[first].start < span.start)
        pieces[count++] =
            (struct span){map->items[first].start, span.start, map->items[first].owner};
    if (fill)
        pieces[count++] = span;
    if (first < last && map->items[last - 1].end > span.end)
        pieces[count++] =
            (struct span){span.end, map->items[last - 1].end, map->items[last - 1].owner};
    memmove(map->items + first + count, map->items + last, (map->count - last) * sizeof(span));
    memcpy(map->items + first, pieces, count * sizeof(span));
    map->count = map->count - (last - first) + count;
    return true;
}

bool perf_tasks_map(struct perf_tasks *tasks, const struct perf_mapping *mapping,
                    struct error *error)
{
    if (mapping->start >= mapping->end)
        return true;
    spans *map = &tasks->kernel_map;
    if (mapping->pid != TRACE_NONE) {
        struct perf_task *process = perf_task_get(tasks, mapping->pid, mapping->pid);
        if (!process)
            return fail_nomem(error);
        map = &process->map;
    }
    struct span span = {mapping->start, mapping->end, (uint32_t)tasks->mappings.count};
    if (mapping->file && (span.owner == UINT32_MAX || !vec_push(&tasks->mappings, *mapping)))
        return fail_nomem(error);
    return replace_range(map, span, mapping->file) || fail_nomem(error);
}

const struct perf_mapping *perf_mapping_at(const struct perf_tasks *tasks,
                                           const struct perf_task *process, uint64_t address)
{
    const struct span *span = spans_find(process ? &process->map : &tasks->kernel_map, address);
    if (!span && process)
        span = spans_find(&process->map_before_exec, address);
    return span ? &tasks->mappings.items[span->owner] : NULL;
}

bool perf_task_thread(struct perf_task *task, struct trace *trace, uint32_t *ret,
                      struct error *error)
{
    if (!task->thread && !trace_thread(trace, task->pid, task->tid, *task->name ? task->name : NULL,
                                       &task->thread, error))
        return false;
    *ret = task->thread;
    return true;
}

void perf_tasks_clear(struct perf_tasks *tasks)
{
    for (size_t i = 0; i < tasks->list.count; i++) {
        forget_maps(tasks->list.items[i]);
        free(tasks->list.items[i]);
    }
    free(tasks->list.items);
    hash_table_clear(&tasks->by_tid);
    free(tasks->mappings.items);
    free(tasks->kernel_map.items);
}
