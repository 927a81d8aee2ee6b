/* Where in a build a frame is, and whether the build bears it out. */
#pragma once

#include "ext/query/handle.h"
#include "schema/base/bytes.h"
#include "tools/filter/log_frame.h"

enum check_query { SYMBOLS_AT, NEXT_SYMBOL, SIGNAL_FRAME, CHECK_QUERIES };

/* Zero it, and set the handle. After a failure `error` has a fault, and answers are negative. */
struct frame_check {
    struct symlite *handle;
    sqlite3_stmt *queries[CHECK_QUERIES];
    struct build_key build;
    bool has_namesakes; /* the last frame has no address, since several symbols have its name */
    struct error error;
};

/* The frame's ELF address, not yet moved into the call. False if the build cannot tell. */
bool check_address(struct frame_check *check, const struct log_frame *frame, uint64_t *ret);

/* Whether a signal handler returns to this address. */
bool check_is_signal_return(struct frame_check *check, uint64_t address);

/* Whether the build has an unwind rule there, and so can tell that. */
bool check_has_rule(struct frame_check *check, uint64_t address);

/* Whether the build has the frame's function there. `address` is that of check_address(), and
 * `source` holds the frames of `looked_up`. */
bool check_agrees(struct frame_check *check, const struct log_frame *frame, uint64_t address,
                  uint64_t looked_up, const struct symlite_result *source);

/* Write "NAME+0x8 at FILE:LINE" for the variable at an address. False if there is none. */
bool check_put_variable(struct frame_check *check, uint64_t address, struct buffer *out);

void check_clear(struct frame_check *check);
