/* What reading a recording needs to know of the archive. The caller supplies it, since nothing in
 * ingest/ answers queries. */
#pragma once

#include <limits.h>

#include "ingest/inputs/clues.h"
#include "ingest/inputs/zip_member.h"
#include "schema/blocks/directory.h"
#include "schema/traces/sampled_stack.h"

/* A process that ran generated code. Its times are on the recorder's clock. */
struct jit_process {
    const struct recorder *recorder;
    int64_t pid;
    uint64_t born; /* 0 if that was before the recording */
    uint64_t seen;
};

/* A function that the recording itself names, and where. */
struct named_offset {
    uint64_t file_offset;
    const char *function;
};
typedef VEC(struct named_offset) named_offsets;

/* As much of a name as tells its kind. */
enum { SYMBOL_START_SIZE = 32 };

/* None of these fails for a build or an address that is unknown. */
struct trace_builds {
    void *context;
    /* Which build a module is. Nothing is sought for one that has no frames. */
    bool (*choose)(void *context, const struct module_clues *clues, const named_offsets *names,
                   bool has_frames, struct build_choice *ret, struct error *error);
    /* As sym_from_offset() and sym_from_name(). */
    bool (*from_offset)(void *context, const struct build_id *id, const struct file_mapping *range,
                        uint64_t offset, bool *ret_known, uint64_t *ret, struct error *error);
    bool (*from_name)(void *context, const struct build_id *id, const char *name, bool *ret_known,
                      uint64_t *ret, struct error *error);
    /* Append the load segments. If the archive has had only the debug file, their addresses hold
     * but *ret_true_offsets is false. */
    bool (*segments)(void *context, const struct build_id *id, segment_list *ret,
                     bool *ret_true_offsets, struct error *error);
    /* The rest may be NULL. */

    /* The symbol at an ELF address, or "". */
    bool (*symbol_at)(void *context, const struct build_id *id, uint64_t address,
                      char ret[SYMBOL_START_SIZE], struct error *error);
    /* The function at a distance from the start of a kernel module, or from `symbol` in the kernel,
     * if this machine runs that very code. Else *ret is NULL. */
    bool (*name_kernel_code)(void *context, const struct module_clues *clues, const char *symbol,
                             uint64_t distance, const char **ret, struct error *error);
    /* Where the process's own perf-PID.map is on this machine. False if there is none. */
    bool (*find_jit_map)(void *context, const struct jit_process *process, char ret[PATH_MAX]);
    bool (*unwind)(void *context, const struct sampled_stack *stack, enum stack_end *ret,
                   struct error *error);
    /* The library in an APK that the clues' range is of. Its id is empty if nothing shows which. */
    bool (*find_in_apk)(void *context, const struct module_clues *clues, struct zip_member *ret,
                        struct build_id *ret_id, struct error *error);
};
