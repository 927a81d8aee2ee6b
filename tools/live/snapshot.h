/* Memory and mappings, read alike from a process and from a core dump. */
#pragma once

#include "tools/live/mappings.h"
#include "tools/live/process_state.h"

/* A process or core dump at one moment. */
struct snapshot {
    struct symlite_process *process;
    const struct mapping_list *mappings;
    pid_t tid; /* as from mappings_read() */
};

/* How many bytes could be read. */
size_t snapshot_read(const struct snapshot *snapshot, uint64_t address, void *buffer, size_t size);

/* The id of the process, or of the one that dumped its core. */
pid_t process_id(const struct symlite_process *process);

/* A running process's mappings are read into the zeroed `own`, which the caller clears either way.
 */
bool snapshot_take(struct symlite_process *process, struct mapping_list *own, struct snapshot *ret,
                   struct error *error);
