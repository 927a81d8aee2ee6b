/* The body of POST /symbolize, read as it arrives. docs/serve.md specifies it. */
#pragma once

#include "ext/include/symlite.h"
#include "schema/base/error.h"
#include "schema/base/intern.h"

enum { BATCH_MAX_ADDRESSES = 10000, BATCH_MAX_BYTES = 2 << 20 };

/* It must not move between the first batch_feed() and batch_clear(). Zero it. */
struct batch {
    VEC(struct symlite_request) requests; /* their ids are text */
    bool is_too_large;                    /* that is why it failed */

    struct yajl_handle_t *parser;
    struct error *error;
    struct intern ids;
    VEC(uint32_t) id_numbers; /* by request */
    size_t size, quiet_size;  /* of all that was fed, and of that since the last token */
    uint8_t state, key;
    bool has_addresses;
    uint32_t id; /* of the open object */
};

/* The requests are there once the last part has been fed. FAULT_INVALID says what is wrong. */
bool batch_feed(struct batch *batch, struct bytes part, bool is_last, struct error *error);

void batch_clear(struct batch *batch);
