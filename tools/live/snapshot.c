/* Memory, read alike from a process and from a core dump. */
#include "tools/live/core.h"
#include "tools/live/memory.h"
#include "tools/live/process.h"

size_t snapshot_read(const struct snapshot *snapshot, uint64_t address, void *buffer, size_t size)
{
    return snapshot->process->core ? core_read(snapshot->process->core, address, buffer, size)
                                   : read_process_memory(snapshot->tid, address, buffer, size);
}
