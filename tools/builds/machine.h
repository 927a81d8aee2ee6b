/* What this machine can show of a recording: that a file, the kernel or a JIT's map is the one that
 * ran. */
#pragma once

#include <sys/utsname.h>

#include "ingest/kernel/kallsyms.h"
#include "ingest/traces/builds.h"

/* Zero it. Each part is read when it is first needed. */
struct machine {
    bool is_named;
    struct utsname names;
    struct build_id kernel;

    bool has_read_symbols;
    struct kallsyms symbols;     /* empty if they cannot be had */
    struct error no_symbols;     /* and why */
    struct symbol_table *tables; /* one for each part */
};

void machine_clear(struct machine *machine);

/* Empty if the running kernel has none. */
const struct build_id *machine_kernel_id(struct machine *machine);
const char *machine_release(struct machine *machine);

/* NULL if /proc/kallsyms cannot be read, or hides its addresses. */
const struct kallsyms *machine_kallsyms(struct machine *machine);

/* Whether the recording was made here since the last start. */
bool machine_made(struct machine *machine, const struct recorder *recorder);

/* Whether it was made on the build of the kernel that runs here. */
bool machine_runs_kernel_of(struct machine *machine, const struct recorder *recorder);

/* The running kernel or its loaded module, if that is what the clues are of; else NULL. */
const struct kernel_part *machine_kernel_part(struct machine *machine,
                                              const struct module_clues *clues);

/* A trace_builds' name_kernel_code(). */
bool machine_name_kernel_code(struct machine *machine, const struct module_clues *clues,
                              const char *symbol, uint64_t distance, const char **ret,
                              struct error *error);

/* Append the paths at which a module's file may be reached: its own, and one through its process,
 * which may be in a container or have outlived the file. False when memory runs out. */
bool machine_ways_to(const struct module_clues *clues, strings *ret);

/* Whether the file at `path` is the one that was mapped, and has not changed since. */
bool machine_is_mapped_file(struct machine *machine, const struct module_clues *clues,
                            const char *path);

/* The same as far as its time of modification says, which can be set back. That is enough to choose
 * among files with one id. */
bool machine_may_be_mapped_file(struct machine *machine, const struct module_clues *clues,
                                const char *path);

/* Whether perf, when this recording ended, linked to `link` in its cache a file that is not the
 * mapped one. */
bool machine_cached_another_file(struct machine *machine, const struct module_clues *clues,
                                 const char *link);

/* Whether the file at a module's path was written after it was mapped and before the recording
 * ended, so that an id which the recorder read from there may be of another build. */
bool machine_saw_rewrite(struct machine *machine, const struct module_clues *clues);

/* A trace_builds' find_jit_map(). */
bool machine_find_jit_map(struct machine *machine, const struct jit_process *process,
                          char ret[PATH_MAX]);
