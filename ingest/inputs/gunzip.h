/* A gzip stream, with its checksums verified. libarchive's own filter ignores them, so that a
 * damaged package would give wrong symbols. */
#pragma once

#include "schema/base/bytes.h"
#include "schema/base/error.h"

/* The next bytes, valid until the next call; none at the end. */
typedef bool gunzip_source(void *context, struct bytes *ret, struct error *error);

struct gunzip;

/* `noun` is what messages call the input. */
bool gunzip_create(const char *noun, gunzip_source *source, void *context, struct gunzip **ret,
                   struct error *error);
void gunzip_destroy(struct gunzip *gunzip);

/* Like a gunzip_source. Several streams in a row read as one. */
bool gunzip_read(struct gunzip *gunzip, struct bytes *ret, struct error *error);

/* Whether the last failure was only that the input ended. All that it held has been given. */
bool gunzip_ended_early(const struct gunzip *gunzip);
