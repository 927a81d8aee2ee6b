/* Which build a log means by a module that has no id. */
#pragma once

#include "ext/inventory.h"
#include "schema/catalog.h"
#include "tools/filter/sighting.h"

/* A copy of the archive's list of paths, taken when it is first needed. Zero it. */
struct builds {
    struct inventory inventory;
    bool is_fresh;
    double fresh_until;
    struct error error; /* what went wrong in taking it */
};

/* Have the list taken again if it is old, which bounds that to a tenth of the time. */
void builds_age(struct builds *builds);

/* Append the builds that fit best: by path, else by file name. A failure may still give some. */
bool builds_match(struct builds *builds, struct engine *engine, const struct sighting *frame,
                  build_ids *ret, struct error *error);

void builds_clear(struct builds *builds);

/* The module's file name; for a library in an APK, the library's. */
struct bytes module_file_name(struct bytes path);
