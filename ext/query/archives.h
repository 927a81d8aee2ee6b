/* The archives that an engine searches. */
#pragma once

#include "schema/archive/archive.h"
#include "schema/base/build_id.h"

struct engine;

/* Search an archive or a directory of archives after all earlier ones. It must be there now. */
bool archives_add(struct engine *engine, const char *path, struct error *error);

/* Add what SYMLITE_PATH names. As with PATH, an entry that does not exist is passed over. */
bool archives_add_environment(struct engine *engine, struct error *error);

enum { ARCHIVES_MAX_LENT = 2 };

/* Search these last. Each is NULL or has a path. Their owner keeps them open, and may change any
 * between lookups. */
void archives_lend(struct engine *engine, struct archive *const lent[ARCHIVES_MAX_LENT]);

/* What was added, by number from 0. NULL after the last. */
const char *archives_path(const struct engine *engine, size_t number);

/* Have each build sought again, as after storing one. */
void archives_changed(struct engine *engine);

/* For a caller that is asked too often to seek each build again every time: changes that the files'
 * time stamps do not show may then take a second to be seen, unless archives_changed() tells. */
void archives_watch_lazily(struct engine *engine);

/* Visit, in order, each archive that may hold the build, or all if `id` is NULL. */
bool archives_visit(struct engine *engine, const struct build_id *id, archive_visitor *visitor,
                    void *context, struct error *error);
