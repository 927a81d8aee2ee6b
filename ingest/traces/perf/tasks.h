/* The threads and processes of a recording, and what each has mapped, as of the record in hand. */
#pragma once

#include "ingest/spans.h"
#include "ingest/traces/perf/files.h"

enum { TASK_NAME_SIZE = 64 };

/* As it was made; parts of it may have been replaced since. */
struct perf_mapping {
    struct perf_file *file;
    int64_t pid; /* who made it, which may be an ancestor; TRACE_NONE for the kernel */
    uint64_t start, end;
    uint64_t offset;    /* in the file. For the kernel itself, the run-time address of `symbol` */
    const char *symbol; /* and for generated code, the function that it all is. May be NULL */
};

static inline struct file_mapping perf_mapping_range(const struct perf_mapping *mapping)
{
    return (struct file_mapping){mapping->start, mapping->end, mapping->offset, true};
}

/* A thread, and the process too if its tid is the pid. It outlasts its exit, as samples may. */
struct perf_task {
    int64_t pid, tid;
    uint64_t born;             /* the time of its fork or first exec; 0 if that was not recorded */
    char name[TASK_NAME_SIZE]; /* empty if unknown */
    uint32_t thread;           /* in the trace; 0 until it is there */
    spans map;                 /* owners are indexes of mappings */
    spans map_before_exec;     /* empty once the new program has been seen to run */
};

/* A zeroed one has none. Tasks never move; mappings do when another is added. */
struct perf_tasks {
    VEC(struct perf_task *) list;
    word_map by_tid;
    VEC(struct perf_mapping) mappings;
    spans kernel_map;
    size_t inherited_spans; /* in all maps, at most */
};

/* NULL when memory runs out. */
struct perf_task *perf_task_get(struct perf_tasks *tasks, int64_t pid, int64_t tid);

/* Take a FORK or a COMM record. */
bool perf_tasks_fork(struct perf_tasks *tasks, struct perf_record *record, uint64_t time,
                     struct error *error);
bool perf_tasks_comm(struct perf_tasks *tasks, struct perf_record *record, uint64_t time,
                     struct error *error);

/* Replace whatever is in the mapping's range. One without a file is not code, and leaves a hole. */
bool perf_tasks_map(struct perf_tasks *tasks, const struct perf_mapping *mapping,
                    struct error *error);

/* The code that is at a run-time address of a process, or with NULL of the kernel; else NULL. */
const struct perf_mapping *perf_mapping_at(const struct perf_tasks *tasks,
                                           const struct perf_task *process, uint64_t address);

/* Note a sample in user mode. Until the first after an exec, the user's part of a stack may still
 * be the old program's call. */
static inline void perf_process_runs(struct perf_task *process)
{
    process->map_before_exec.count = 0;
}

bool perf_task_thread(struct perf_task *task, struct trace *trace, uint32_t *ret,
                      struct error *error);

void perf_tasks_clear(struct perf_tasks *tasks);
