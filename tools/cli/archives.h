/* What the verbs that keep archives share: going through them, choosing builds, and reporting. */
#pragma once

#include "ext/query/handle.h"
#include "schema/archive/catalog.h"
#include "tools/cli/cli.h"
#include "tools/output/json.h"

/* Called with the archive open and checked, and no lock held. */
typedef bool archive_handler(void *context, struct archive *archive, struct error *error);

enum file_order { FILES_BY_NAME, FILES_BY_AGE };

/* Run `handler` on an archive, or on each in a directory. Says each failure, and gives how many
 * there were. */
size_t for_each_archive(const char *path, enum file_order order, archive_handler *handler,
                        void *context);

/* A handle on this archive or directory, and not on SYMLITE_PATH. */
bool open_alone(const char *path, struct symlite **ret, struct error *error);

/* Append the build that `name` means in such a handle. The whole id of a damaged build works too.
 */
bool resolve_build(struct symlite *handle, const char *path, const char *name, build_ids *ids,
                   struct error *error);

/* Every id in the archive, in order, those of damaged builds too. Takes and drops a read lock. */
bool list_builds(struct archive *archive, build_ids *ret, struct error *error);

bool archive_has_label(struct archive *archive, const char *label, bool *ret, struct error *error);

/* A line, or with `json` an element of an array, about one build. `problem` may be NULL. */
struct build_report {
    bool json;
    struct buffer out;
    struct json rows;
};

void report_build(struct build_report *report, const struct build_id *id, const char *status,
                  const char *path, int64_t bytes, const char *problem);

/* Print it all, or with `discard` nothing but JSON's empty array, and free it. */
void report_finish(struct build_report *report, bool discard);
