/* What the fuzz targets share. seeds.py writes inputs in the same forms. */
#pragma once

#include "schema/archive/archive.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Inputs are cut at markers, so that a part can grow or shrink without moving the others' ends. */
#define NEXT_FILE "<file>"
#define NEXT_PART "<part>"

/* The build id of every seed. */
#define SEED_ID "5eed5eed5eed5eed"

/* Take from `rest` the bytes before the marker, and the marker. After the last, its data is NULL.
 */
struct bytes cut_at(struct bytes *rest, const char *marker);

/* A copy from malloc with nothing after it, so that a read past its end is seen. */
uint8_t *exact_copy(struct bytes bytes);

/* Fill BLOCK_MAX_COLUMNS columns or fewer from the parts of `text`, and give their number. The
 * first part is pairs of bytes, a count and a length, since all lengths would be too long an input.
 * Those that the pairs do not reach are 8. */
size_t put_codebook(struct bytes text, struct buffer *columns);

#define require(condition) ((condition) ? (void)0 : unmet(#condition, __FILE__, __LINE__))
__attribute__((noreturn)) void unmet(const char *condition, const char *file, int line);

/* A new database in memory, with symlite's functions. */
struct archive *host_open(void);
extern struct engine *host_engine; /* of the last that was opened */
void host_close(struct archive *host);

/* Read every byte of every row, with `text` as the parameter if there is one. False if the
 * statement fails. */
bool drain(struct archive *host, const char *sql, struct bytes text);

/* Read each kind of block of the build SEED_ID, at the places where the seeds have something. */
void ask_about_blocks(struct archive *host);
