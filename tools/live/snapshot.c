#include "tools/live/snapshot.h"

#include <unistd.h>

#include "tools/live/core.h"
#include "tools/live/mappings.h"
#include "tools/live/memory.h"

pid_t process_id(const struct symlite_process *process)
{
    return process->core ? process->core->pid : process->pid ?: getpid();
}

bool snapshot_take(struct symlite_process *process, struct mapping_list *own, struct snapshot *ret,
                   struct error *error)
{
    if (process->core) {
        *ret = (struct snapshot){process, .mappings = &process->core->mappings};
        return true;
    }
    *ret = (struct snapshot){process, .mappings = own};
    return mappings_read(process_id(process), own, &ret->tid, error);
}

size_t snapshot_read(const struct snapshot *snapshot, uint64_t address, void *buffer, size_t size)
{
    return snapshot->process->core ? core_read(snapshot->process->core, address, buffer, size)
                                   : read_process_memory(snapshot->tid, address, buffer, size);
}
