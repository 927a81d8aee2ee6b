/* Which stored build an id or a name means. */
#pragma once

#include "schema/archive/catalog.h"

struct engine;

/* The stored id that `id` stands for, padded or as an alias; empty if there is none. */
bool stored_id_find(struct engine *engine, const struct build_id *id, struct build_id *ret,
                    struct error *error);

/* Append the builds that have exactly this path or note, and sort the list. */
bool builds_with_path(struct engine *engine, const char *path, build_ids *ret, struct error *error);

/* The one build that `name` fits: as an id, a recorded path, a recorded file name, a prefix of an
 * id, or one of the last three behind a label and a colon. With `path_only`, as a recorded path
 * alone. FAULT_AMBIGUOUS lists the candidates. */
bool build_name_resolve(struct engine *engine, const char *name, bool path_only,
                        struct build_id *ret, struct error *error);

/* Yields false. */
bool fail_unknown_build(const struct build_id *id, struct error *error);
