/* The files that a recording maps, and their build ids.
 *
 * An id comes with the mapping (--buildid-mmap), or by path from a table: at the end of the file,
 * or among the records of a pipe, where it may follow the mapping. */
#pragma once

#include "ingest/traces/perf/lookup.h"
#include "ingest/traces/perf/record.h"
#include "ingest/traces/trace.h"
#include "schema/arena.h"

#define KERNEL_NAME "[kernel.kallsyms]"

enum { PERF_ID_MAX_SIZE = 20 };

enum file_kind {
    FILE_ORDINARY,
    FILE_KERNEL,
    FILE_KERNEL_MODULE,
    FILE_ANONYMOUS, /* memory of a process, which a JIT's map may describe */
    FILE_GENERATED, /* the kernel's own code of that kind, such as BPF programs */
};

struct perf_file {
    const char *path;
    enum file_kind kind;
    uint8_t id[PERF_ID_MAX_SIZE];
    size_t id_size;
    bool id_in_doubt; /* the table has several for the path */
    uint64_t inode;   /* of its first mapping; 0 if unknown */
    bool replaced;    /* another mapping had another inode */
    uint32_t module;  /* in the trace; 0 until it is there */

    /* For the kernel and its modules: the ELF address of a known place, and the size from there. */
    bool anchor_sought, anchored;
    uint64_t anchor, text_size;
};

/* A zeroed one has none. Files never move. */
struct perf_files {
    VEC(struct perf_file *) list;
    struct lookup by_key;
    struct arena paths;
    uint64_t id_changes;
};

/* The file with that path and, unless it is empty, that id of its own. NULL when memory runs out.
 */
struct perf_file *perf_file_get(struct perf_files *files, const char *path, struct bytes id);

/* Take a BUILD_ID record, or an entry of the table, which looks the same. */
bool perf_files_add_id(struct perf_files *files, struct perf_record *record, struct error *error);

bool perf_file_module(struct perf_file *file, struct trace *trace, uint32_t *ret,
                      struct error *error);

/* Whether a mapping in the kernel that has this name is one of its modules. */
bool is_kernel_module(const char *path);

void perf_files_clear(struct perf_files *files);
