/* A recording's bytes, front to back, from a file or a pipe. gzip is undone on the way. A file that
 * changes meanwhile, other than by growing, gives an error. */
#pragma once

#include <sys/stat.h>

#include "schema/base/error.h"
#include "schema/base/hash.h"

struct stream;

/* "-" is standard input. Messages here give the cause without the path. */
bool stream_open(const char *path, struct stream **ret, struct error *error);
void stream_close(struct stream *stream);

/* The next bytes, without consuming them: `size` or more, or all that is left. They are valid until
 * the next call other than stream_skip(). Memory grows only as bytes really come. */
bool stream_peek(struct stream *stream, size_t size, struct bytes *ret, struct error *error);

/* Consume some of the bytes that were peeked. */
void stream_skip(struct stream *stream, size_t size);

/* Consume any number of bytes; *ret_skipped is less at the end. */
bool stream_discard(struct stream *stream, uint64_t size, uint64_t *ret_skipped,
                    struct error *error);

/* How many bytes have been consumed. */
/* For a reader that skips much: have peeked bytes last as long as the stream, without any being
 * copied. False if it is no large, plain file. The reader ends with stream_check(), which fails if
 * the file has changed. */
bool stream_map(struct stream *stream);
bool stream_check(struct stream *stream, struct error *error);

uint64_t stream_offset(const struct stream *stream);

/* False unless the bytes come from a regular file. */
bool stream_status(const struct stream *stream, struct stat *ret);

/* Its times, before anything is consumed. What is not known is 0. */
void stream_times(const struct stream *stream, struct timespec *ret_created,
                  struct timespec *ret_modified);

/* Hash all of its bytes: begin before any is consumed. Ending consumes what is left. */
bool stream_begin_digest(struct stream *stream, struct error *error);
bool stream_end_digest(struct stream *stream, uint8_t ret[HASH128_SIZE], struct error *error);

/* Whether a gzip stream has ended early. What it held was given. */
bool stream_was_cut(const struct stream *stream);

/* For formats that need to jump about, before anything is consumed: a descriptor for pread(), which
 * lasts as long as the stream, and the size. A pipe or gzip file is first copied to a temporary
 * file, whose path cannot be opened. The stream can still be read from its start. */
struct stream_file {
    int descriptor;
    const char *path;
    uint64_t size;
};
bool stream_as_file(struct stream *stream, struct stream_file *ret, struct error *error);

/* The same as private, writable memory, for munmap(). Nothing can be read from the stream after it.
 */
bool stream_as_image(struct stream *stream, uint8_t **ret, struct error *error);
