/* Opening a process or core dump, and keeping its map. */
#include <unistd.h>

#include "tools/live/core.h"
#include "tools/live/loader.h"
#include "tools/live/mappings.h"
#include "tools/live/modules.h"
#include "tools/live/process_state.h"
#include "tools/live/threads.h"

enum symlite_status symlite_process_refresh(struct symlite_process *process)
{
    struct mapping_list own = {0};
    struct snapshot snapshot;
    struct error error;
    pthread_mutex_lock(&process->refresh_lock);
    bool ok = snapshot_take(process, &own, &snapshot, &error) && modules_find(&snapshot, &error);
    pthread_mutex_unlock(&process->refresh_lock);
    mappings_clear(&own);
    return ok ? SYMLITE_OK : live_fail(&error);
}

/* Takes over `core`, which may be NULL. */
static enum symlite_status create(pid_t pid, struct core *core, const char *archive,
                                  const struct symlite_options *options, uint32_t flags,
                                  struct symlite_process **ret)
{
    struct symlite_process *process = malloc(sizeof(*process));
    if (!process) {
        core_close(core);
        return symlite_fail(SYMLITE_NOMEM, "out of memory");
    }
    *process =
        (struct symlite_process){NULL, pid, flags, core, .refresh_lock = PTHREAD_MUTEX_INITIALIZER};
    enum symlite_status status =
        pid < 0 || flags & ~(SYMLITE_READ_DWARF | SYMLITE_MANUAL_REFRESH | SYMLITE_ARCHIVES_ONLY |
                             SYMLITE_TRUST_PATHS)
            ? symlite_fail(SYMLITE_INVALID, "the pid is negative, or a flag is unknown")
            : symlite_map_create(archive, options, &process->map);
    if (!status && !(flags & SYMLITE_ARCHIVES_ONLY))
        symlite_map_set_loader(process->map, load_module, process);
    if (status || (status = symlite_process_refresh(process)))
        symlite_process_close(process);
    else
        *ret = process;
    return status;
}

enum symlite_status symlite_process_open(pid_t pid, const char *archive,
                                         const struct symlite_options *options, uint32_t flags,
                                         struct symlite_process **ret)
{
    /* /proc answers to a thread's id too. */
    if (pid > 0)
        pid = (pid_t)status_number(pid, pid, "Tgid", 10) ?: pid;
    return create(pid, NULL, archive, options, flags, ret);
}

enum symlite_status symlite_process_open_core(const char *path, const char *archive,
                                              const struct symlite_options *options, uint32_t flags,
                                              struct symlite_process **ret)
{
    if (!path)
        return symlite_fail(SYMLITE_INVALID, "the path is NULL");
    struct core *core;
    struct error error;
    return core_open(path, &core, &error)
               ? create(0, core, archive, options, flags | SYMLITE_MANUAL_REFRESH, ret)
               : live_fail(&error);
}

void symlite_process_close(struct symlite_process *process)
{
    if (!process)
        return;
    if (process->map)
        symlite_map_set_loader(process->map, NULL, NULL);
    symlite_map_destroy(process->map);
    core_close(process->core);
    free(process->hashed.items);
    free(process);
}

pid_t symlite_process_id(const struct symlite_process *process)
{
    return process_id(process);
}

uint64_t symlite_process_missing_bytes(const struct symlite_process *process)
{
    return process->core ? process->core->missing_bytes : 0;
}

int symlite_process_fault_address(const struct symlite_process *process, uint64_t *ret)
{
    if (!process->core || !process->core->has_fault_address)
        return 0;
    *ret = process->core->fault_address;
    return 1;
}

struct symlite_map *symlite_process_map(struct symlite_process *process)
{
    return process->map;
}

enum symlite_status symlite_process_read_word(struct symlite_process *process, uint64_t address,
                                              uint64_t *ret)
{
    pid_t pid = symlite_process_id(process);
    struct snapshot snapshot = {process, NULL, pid};
    struct mapping_list unused = {0};
    struct error error;
    uint64_t word;
    bool ok = snapshot_read(&snapshot, address, &word, sizeof(word)) == sizeof(word) ||
              (!process->core && thread_has_exited(pid, pid) &&
               mappings_read(pid, &unused, &snapshot.tid, &error) &&
               snapshot_read(&snapshot, address, &word, sizeof(word)) == sizeof(word)) ||
              fail(&error, FAULT_IO, "process %d: the memory at 0x%llx cannot be read", pid,
                   (unsigned long long)address);
    mappings_clear(&unused);
    if (!ok)
        return live_fail(&error);
    *ret = word;
    return SYMLITE_OK;
}

enum symlite_status symlite_process_threads(struct symlite_process *process,
                                            struct symlite_thread **ret, size_t *ret_count)
{
    thread_list threads = {0};
    struct error error;
    bool ok = process->core || threads_list(symlite_process_id(process), &threads, &error);
    for (size_t i = 0; ok && process->core && i < process->core->threads.count; i++)
        ok = vec_push(&threads, process->core->threads.items[i].thread) || fail_nomem(&error);
    if (!ok) {
        free(threads.items);
        return live_fail(&error);
    }
    *ret = threads.items;
    *ret_count = threads.count;
    return SYMLITE_OK;
}
