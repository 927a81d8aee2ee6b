/* symlite_backtrace(): get a thread's registers in the way that fits it, and unwind. */
#include <unistd.h>

#include "tools/live/core.h"
#include "tools/live/memory.h"
#include "tools/live/process_state.h"
#include "tools/live/registers.h"
#include "tools/live/signals.h"
#include "tools/live/snapshot.h"
#include "tools/live/tracing.h"

struct walking {
    struct snapshot snapshot;
    const struct symlite_capture *capture; /* NULL if the stack is read in place */
    size_t skip;
    struct symlite_backtrace **ret;
    bool has_page; /* a stack is read upwards, a word at a time */
    uint64_t page_address;
    uint8_t page[SMALLEST_PAGE];
};

static int read_in_place(struct walking *work, uint64_t address, void *buffer, size_t size)
{
    uint64_t offset = address % SMALLEST_PAGE;
    if (work->snapshot.process->core || size > SMALLEST_PAGE - offset)
        return snapshot_read(&work->snapshot, address, buffer, size) != size;
    if (!work->has_page || work->page_address != address - offset) {
        work->page_address = address - offset;
        work->has_page = snapshot_read(&work->snapshot, work->page_address, work->page,
                                       SMALLEST_PAGE) == SMALLEST_PAGE;
    }
    if (work->has_page)
        memcpy(buffer, work->page + offset, size);
    return !work->has_page;
}

/* What a capture left out has changed since, so it is not read. */
static int read_memory(void *context, uint64_t address, void *buffer, size_t size)
{
    struct walking *work = context;
    return work->capture ? symlite_capture_read((void *)work->capture, address, buffer, size)
                         : read_in_place(work, address, buffer, size);
}

static bool walk(void *context, const struct symlite_registers *registers, struct error *error)
{
    struct walking *work = context;
    struct symlite_process *process = work->snapshot.process;
    return (process->flags & SYMLITE_MANUAL_REFRESH ||
            succeeded(symlite_process_refresh(process), error)) &&
           succeeded(
               symlite_unwind(process->map, registers, read_memory, work, work->skip, 0, work->ret),
               error);
}

/* Memory that could not be read ends a walk early, which must not pass for the stack's end. */
static bool walk_dumped(struct walking *work, const struct symlite_registers *registers,
                        struct error *error)
{
    if (!walk(work, registers, error))
        return false;
    if (core_check(work->snapshot.process->core, error))
        return true;
    symlite_backtrace_free(*work->ret);
    *work->ret = NULL;
    return false;
}

static bool walk_core(struct walking *work, pid_t tid, struct error *error)
{
    const struct core *core = work->snapshot.process->core;
    for (size_t i = 0; i < core->threads.count; i++)
        if (!tid || core->threads.items[i].thread.tid == tid)
            return walk_dumped(work, &core->threads.items[i].registers, error);
    return fail(error, FAULT_INVALID, "the core dump has no thread %d", tid);
}

static bool walk_sibling(struct walking *work, pid_t tid, struct error *error)
{
    struct symlite_capture *capture;
    if (!capture_by_signal(tid, &capture, error))
        return false;
    work->capture = capture;
    bool ok = walk(work, &capture->registers, error);
    capture_release(capture);
    return ok;
}

static bool walk_thread(struct walking *work, pid_t tid, const struct caller *caller,
                        struct error *error)
{
    pid_t pid = symlite_process_id(work->snapshot.process);
    if (work->snapshot.process->core)
        return walk_core(work, tid, error);
    work->snapshot.tid = tid ?: pid == getpid() ? gettid() : pid;
    if (pid != getpid())
        return while_stopped(pid, work->snapshot.tid, walk, work, error);
    if (work->snapshot.tid != gettid())
        return walk_sibling(work, tid, error);
    struct symlite_registers registers = registers_of_caller(caller);
    return walk(work, &registers, error);
}

/* With a capture, or else of a thread. */
static enum symlite_status run(struct symlite_process *process, struct walking *work, pid_t tid,
                               const struct caller *caller)
{
    struct symlite_process *own = NULL;
    enum symlite_status status =
        process ? SYMLITE_OK : symlite_process_open(0, NULL, NULL, SYMLITE_MANUAL_REFRESH, &own);
    if (status)
        return status;
    struct error error;
    work->snapshot.process = process ?: own;
    bool ok = work->capture ? walk(work, &work->capture->registers, &error)
                            : walk_thread(work, tid, caller, &error);
    symlite_process_close(own);
    return ok ? SYMLITE_OK : live_fail(&error);
}

enum symlite_status backtrace_with_caller(struct symlite_process *process, pid_t tid, size_t skip,
                                          struct symlite_backtrace **ret,
                                          const struct caller *caller)
{
    return run(process, &(struct walking){.skip = skip, .ret = ret}, tid, caller);
}

#ifdef HOST_ARCH
WITH_CALLER(symlite_backtrace, backtrace_with_caller);
#else
enum symlite_status symlite_backtrace(struct symlite_process *process, pid_t tid, size_t skip,
                                      struct symlite_backtrace **ret)
{
    return backtrace_with_caller(process, tid, skip, ret, NULL);
}
#endif

enum symlite_status symlite_backtrace_capture(struct symlite_process *process,
                                              const struct symlite_capture *capture, size_t skip,
                                              struct symlite_backtrace **ret)
{
    if (!capture)
        return symlite_fail(SYMLITE_INVALID, "the capture is NULL");
    return run(process, &(struct walking){.capture = capture, .skip = skip, .ret = ret}, 0, NULL);
}
