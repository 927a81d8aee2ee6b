/* The files that a recording maps, and their build ids.
 *
 * An id comes with the mapping (--buildid-mmap), or by path from a table: at the end of the file,
 * or among the records of a pipe, where it may follow the mapping. */
#pragma once

#include "ingest/traces/kernel.h"
#include "ingest/traces/perf/record.h"
#include "ingest/traces/perf/word_map.h"
#include "schema/base/arena.h"

enum { PERF_ID_MAX_SIZE = 20 };

enum file_kind {
    FILE_ORDINARY,
    FILE_KERNEL,
    FILE_KERNEL_MODULE,
    FILE_ANONYMOUS, /* memory of a process, which a JIT's map may describe */
    FILE_GENERATED, /* the kernel's own code of that kind, such as BPF programs */
};

/* Which file a mapping is of, as far as the mapping itself says. */
struct file_identity {
    struct bytes id;
    uint64_t device, inode, generation;
};

/* What the table of ids says of a path, and whether that can be believed. */
struct perf_path {
    const char *text;
    uint8_t id[PERF_ID_MAX_SIZE];
    size_t id_size;
    bool has_several_ids, has_several_files;
    uint64_t inode, generation; /* of the first file */
    uint64_t version;           /* counts the changes of its id */
};

/* A range of an APK's bytes. */
struct perf_member {
    uint64_t start, size;
    struct perf_file *file; /* NULL if nothing shows what is there */
};

struct perf_file {
    struct perf_path *path;
    enum file_kind kind;
    struct module_clues clues; /* with the mapping's own id, if it has one */
    uint32_t module;           /* in the trace; 0 until it is there */
    uint64_t path_version;     /* that the module was made from */
    struct kernel_anchor anchor;
    VEC(struct perf_member) members; /* of an APK, as far as they have been mapped */
};

/* A zeroed one has none. Files and paths never move. */
struct perf_files {
    VEC(struct perf_file *) list;
    VEC(struct perf_path *) paths;
    word_map by_key, paths_by_hash;
    struct arena texts;
    uint64_t id_changes;
    bool has_listed_file; /* the table has an id for a file in user space */
};

/* Note that a file is mapped at a path, and give that path. NULL when memory runs out. */
struct perf_path *perf_files_note(struct perf_files *files, const char *path,
                                  const struct file_identity *identity);

/* The same, giving the file. A new one has no kind, and no range in its clues. */
struct perf_file *perf_file_get(struct perf_files *files, const char *path,
                                const struct file_identity *identity);

/* Take a BUILD_ID record, or an entry of the table, which looks the same. */
bool perf_files_add_id(struct perf_files *files, struct perf_record *record, struct error *error);

/* The kernel's id as the table has it; empty if it has none. */
void perf_files_kernel_id(const struct perf_files *files, struct build_id *ret);

bool perf_file_module(struct perf_file *file, struct trace *trace, uint32_t *ret,
                      struct error *error);

void perf_files_clear(struct perf_files *files);
