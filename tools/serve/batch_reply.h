/* A batch's result as JSON, written a piece at a time as the client takes it. */
#pragma once

#include "tools/output/json.h"
#include "tools/serve/batch_request.h"

/* It must not move. Zero it and set the first two, which must outlast it. */
struct reply {
    const struct batch *batch;
    const struct symlite_result *result;
    size_t next, next_error;
    bool has_begun, has_ended;
    struct json json;
    struct buffer out;
    size_t taken; /* of that */
};

/* Fill `ret` with more of it. Gives how much; 0 at the end, or -1 when memory runs out. */
ptrdiff_t reply_read(struct reply *reply, char *ret, size_t size);

void reply_clear(struct reply *reply);
