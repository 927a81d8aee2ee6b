/* For interfaces that name binaries by path and expect no set-up. A file that exists is answered as
 * file_build_find() chooses. One that does not is looked up among the paths recorded in the
 * archives of SYMLITE_PATH. */
#pragma once

#include "ext/include/symlite.h"
#include "schema/base/build_id.h"
#include "schema/base/error.h"

struct resolver;

/* NULL on failure. One thread uses a resolver at a time. */
struct resolver *resolver_create(void);
void resolver_destroy(struct resolver *resolver);

/* Messages start with the path. */
bool resolver_find(struct resolver *resolver, const char *path, struct symlite_build_id *ret,
                   struct error *error);

/* Whether SYMLITE_PATH or the cache has this build. */
bool resolver_find_id(struct resolver *resolver, const struct build_id *id, struct error *error);

/* Knows every build that those two have found. */
struct symlite *resolver_handle(const struct resolver *resolver);

/* Give it what symlite_symbolize() answered on that handle. True if a build may have been lost
 * since it was found, and it is worth finding the paths and asking once more. */
bool resolver_repair(struct resolver *resolver, const struct symlite_result *result);

/* The same after another kind of query has failed or found nothing. True at most once. */
bool resolver_detach(struct resolver *resolver);
