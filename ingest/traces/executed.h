/* What the readers of execution traces share: they have addresses but no modules, so --exe names
 * the one build that is told from all other code. */
#pragma once

#include "ingest/traces/trace.h"

struct executed {
    struct trace *trace;
    uint32_t event, module;
    segment_list code;   /* the build's executable segments */
    uint64_t start, end; /* of all of them */
    bool starts_at_zero; /* its ELF header is at address 0, as in a PIE */
    uint64_t bias;       /* a recorded address less the ELF address; the reader sets it */
    bool any_inside, any_outside;
    uint64_t impossible; /* how many ranges were */
};

/* Fails without --exe. Clear it even after a failure. */
bool executed_begin(struct trace *trace, const char *event, const char *unit, struct executed *ret,
                    struct error *error);
void executed_clear(struct executed *executed);

/* Whether any of the recorded addresses [start, end) is the build's code. */
bool executed_is_inside(const struct executed *executed, uint64_t start, uint64_t end);

/* Any range will do: one that no code can have keeps its costs, as a byte of unknown code. */
bool executed_add(struct executed *executed, uint64_t start, uint64_t end, int64_t hits,
                  int64_t weight, struct error *error);

/* Warn of what was odd about the ranges. */
void executed_finish(const struct executed *executed);
