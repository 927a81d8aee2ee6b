/* Where in a build a sighting is, and whether the build bears it out. */
#pragma once

#include "ext/api/handle.h"
#include "tools/filter/log_frame.h"

enum place_query { SYMBOLS_AT, NEXT_SYMBOL, SIGNAL_FRAME, NAMESAKES, PLACE_QUERIES };

/* Zero it, and set the handle. After a failure `error` has a fault, and answers are negative. */
struct place {
    struct symlite *handle;
    sqlite3_stmt *queries[PLACE_QUERIES];
    struct build_key build;
    struct error error;
};

/* The sighting's ELF address, not yet moved into the call. False if the build cannot tell. */
bool place_address(struct place *place, const struct sighting *frame, uint64_t *ret);

/* Whether several symbols have the name of the sighting's function. */
bool place_has_namesakes(struct place *place, const struct sighting *frame);

/* Whether a signal handler returns to this function, or to this address. */
bool is_signal_return_name(struct bytes function);
bool place_is_signal_return(struct place *place, uint64_t address);

/* Whether the build has an unwind rule there, and so can tell that. */
bool place_has_rule(struct place *place, uint64_t address);

/* Whether the build has the sighting's function there. `address` is that of place_address(), and
 * `source` holds the frames of `looked_up`. */
bool place_agrees(struct place *place, const struct sighting *frame, uint64_t address,
                  uint64_t looked_up, const struct symlite_result *source);

/* Write "NAME+0x8 at FILE:LINE" for the variable at an address. False if there is none. */
bool place_put_variable(struct place *place, uint64_t address, struct buffer *out);

void place_clear(struct place *place);
