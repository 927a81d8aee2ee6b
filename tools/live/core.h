/* A Linux core dump of an x86-64 or AArch64 process. */
#pragma once

#include "ingest/stable_file.h"
#include "tools/live/mappings.h"
#include "tools/live/symlite_live.h"

/* Memory that the process had. The dump may hold less of it, or nothing. */
struct core_segment {
    uint64_t start, end;
    uint64_t offset, size; /* of what the file has of it */
    uint32_t flags;
};

struct core_thread {
    struct symlite_thread thread;
    struct symlite_registers registers;
};

struct core {
    struct stable_file *file;
    char *path;
    pid_t pid;
    uint64_t missing_bytes, fault_address;
    bool has_crashed, has_fault_address;
    VEC(struct core_segment) segments; /* sorted */
    VEC(struct core_thread) threads;   /* at least one */
    struct mapping_list mappings;
};

/* Messages start with the path. */
bool core_open(const char *path, struct core **ret, struct error *error);
void core_close(struct core *core);

/* How many bytes could be read. */
size_t core_read(const struct core *core, uint64_t address, void *buffer, size_t size);

/* Fail if a read has failed, or has found the file changed. Messages start with the path. */
bool core_check(const struct core *core, struct error *error);
