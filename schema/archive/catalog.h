/* Reading an archive's builds. Call these between archive_begin_read() and archive_end_read(), or
 * inside a write transaction. */
#pragma once

#include "schema/archive/archive.h"
#include "schema/archive/record.h"

typedef VEC(struct build_id) build_ids;

/* Whether `id` is among the first `count`. */
bool build_ids_hold(const build_ids *ids, size_t count, const struct build_id *id);

/* Sort them, and drop repeats. */
void build_ids_sort(build_ids *ids);

/* Paths are listed in this order, and within each kind in the order in which they came. */
enum path_kind { PATH_BINARY, PATH_DEBUG_FILE };

/* A path that starts so is no file's, but says in which recording or kernel the build was seen. */
#define PATH_NOTE_PREFIX "[seen in "

/* Read and verify the build with exactly this id. If there is none, ret->layer_count is 0. */
bool catalog_read(struct archive *archive, const struct build_id *id, struct build_record *ret,
                  struct error *error);

/* The same for an id as a user gives it: exact, a Go build id, or padded with zeros. An alias that
 * several builds share names none. *ret_padding is the number of zeros that were dropped. */
bool catalog_find(struct archive *archive, const struct build_id *id, struct build_record *ret,
                  size_t *ret_padding, struct error *error);

/* Step through all ids in order: start with an empty `id`; it is empty again after the last. */
bool catalog_next(struct archive *archive, struct build_id *id, struct error *error);

enum catalog_match {
    MATCH_PATH,
    MATCH_FILE_NAME, /* or any number of whole trailing components */
    MATCH_LABEL,
    MATCH_ALL,        /* by id, with those that only one of the two tables has */
    MATCH_ALL_BY_AGE, /* the oldest first */
};

/* Add to `ret` the ids of the builds that `text` fits, unless they are there already. */
bool catalog_match(struct archive *archive, enum catalog_match match, const char *text,
                   build_ids *ret, struct error *error);

/* Called with each build and NULL, once or twice, and with each of its paths and notes. False when
 * memory runs out. */
typedef bool name_visitor(void *context, const struct build_id *id, const char *path);

bool catalog_each_name(struct archive *archive, name_visitor *visitor, void *context,
                       struct error *error);

/* Append a build's recorded paths, the most telling first, or its labels, sorted. Only the paths of
 * a kind include the notes. */
bool catalog_paths(struct archive *archive, const struct build_id *id, strings *ret,
                   struct error *error);
bool catalog_paths_of_kind(struct archive *archive, const struct build_id *id, enum path_kind kind,
                           strings *ret, struct error *error);
bool catalog_labels(struct archive *archive, const struct build_id *id, strings *ret,
                    struct error *error);

/* When the build last came in from one of its paths. */
bool catalog_path_time(struct archive *archive, const struct build_record *record, const char *path,
                       int64_t *ret, struct error *error);

/* A block's bytes, however it is stored, valid until the next call or the end of the read. Rows
 * that are missing or do not fit together give none, which no decoder accepts. */
bool catalog_block(struct archive *archive, int64_t block, struct bytes *ret, struct error *error);

/* Say that a build's block did not decode, with this fault. */
void catalog_block_error(const struct archive *archive, struct bytes id, int64_t block,
                         enum fault fault, struct error *error);
