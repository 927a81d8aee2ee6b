/* A frame as a log shows it. */
#pragma once

#include "ingest/inputs/clues.h"
#include "schema/base/memory_map.h"

/* Of a module's path, where it is kept. */
enum { MAX_NAME = 4096 };

/* What a frame's value counts from. */
enum origin {
    FROM_ELF,        /* it is the ELF address */
    FROM_FIRST_PAGE, /* of the module */
    FROM_FUNCTION,
    FROM_FILE,   /* it is a file offset in `range` */
    FROM_CODE,   /* the start of `range`, which is all of the module's code */
    FROM_MEMORY, /* it is the run-time address, which helps only if the program is not moved */
};

/* What the log does not give is zero. */
struct log_frame {
    enum module_kind kind;
    struct bytes module;
    struct build_id id;
    const char *release; /* the kernel's; never NULL for it and its modules */

    enum origin origin;
    uint64_t value;
    struct file_mapping range;
    bool is_return;     /* so the call is one byte before it */
    bool minds_signals; /* the format does not mark the frame that a signal interrupted */
    bool is_data;
    bool continues_stack; /* it is not the first of its stack */
    bool is_doubtful;     /* it may be no frame at all, so its module is never called missing */

    /* Evidence of the build, where there is no id. */
    const struct listed_mapping *listed; /* in the user's map */
    struct bytes function;
    bool has_function_offset;
    uint64_t function_offset, function_size, run_time_address;
};
