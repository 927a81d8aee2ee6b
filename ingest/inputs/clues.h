/* What a recording, log or core dump says about one of its modules. Whatever it does not say is
 * zero. tools/builds decides from this which build the module is. */
#pragma once

#include "schema/base/build_id.h"
#include "schema/base/file_mapping.h"

#define KERNEL_NAME "[kernel.kallsyms]"
#define VDSO_NAME "[vdso]"

/* Whether an id as a recording gives it, which may be padded with zeros, stands for `own`. */
static inline bool build_id_matches(const struct build_id *given, const struct build_id *own)
{
    return own->size && own->size <= given->size && build_id_unpadded_size(given) <= own->size &&
           !memcmp(given->data, own->data, own->size);
}

enum module_kind { MODULE_FILE, MODULE_KERNEL, MODULE_OF_KERNEL };

enum { MACHINE_TEXT_SIZE = 65, CLOCK_OF_PERF = -1 };

/* The machine that made a recording, and when. */
struct recorder {
    char host[MACHINE_TEXT_SIZE], release[MACHINE_TEXT_SIZE], arch[MACHINE_TEXT_SIZE];
    struct build_id kernel;
    uint64_t text_start, text_size; /* the kernel's mapping */
    int clock;                      /* of its times: a clockid_t, or CLOCK_OF_PERF */
    uint64_t first_time;
    int64_t created, modified; /* the recording's file, in nanoseconds since 1970 */
    int64_t size;
    uint64_t token; /* the same for each copy of this recording, and for no other */
};

struct module_clues {
    enum module_kind kind;
    const char *path;
    struct build_id id;
    bool id_is_by_path; /* the recorder read it from the file at that path when it ended */
    const struct recorder *recorder; /* may be NULL */

    /* Of its first mapping. */
    struct file_mapping range;
    int64_t pid;
    uint64_t device, inode, generation;
    uint64_t time; /* on the recorder's clock */

    /* If that mapping was seen on this machine, and not in the input. */
    const char *mapped_path;
    int64_t seen_here;
};

/* Why a module is taken for a build. */
enum evidence {
    EVIDENCE_NONE,
    EVIDENCE_ID,
    EVIDENCE_FILE,   /* the file or kernel on this machine was shown to be the one that ran */
    EVIDENCE_FRAMES, /* it alone has the frames' functions where they are */
    EVIDENCE_OPTION,
    EVIDENCE_PATH, /* --trust-paths */
};

struct build_choice {
    struct build_id id; /* empty without evidence */
    enum evidence evidence;
    bool is_stored; /* the archives have it */
};
