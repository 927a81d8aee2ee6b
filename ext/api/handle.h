/* What the functions of the C API share. */
#pragma once

#include "ext/engine/engine.h"
#include "ext/query/handle.h"
#include "ext/query/inventory.h"

static inline enum symlite_status status_of(enum fault fault)
{
    return (enum symlite_status)fault;
}

/* Keep the error for symlite_error_message(), and give its status. */
enum symlite_status api_fail(const struct error *error);

bool request_key(const struct symlite_request *request, struct build_key *ret, struct error *error);
