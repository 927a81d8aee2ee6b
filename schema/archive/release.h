/* Giving up a layer's rows, some of which other layers may need, and what that frees. */
#pragma once

#include "schema/archive/catalog.h"

/* Delete the rows from `first` to before `end`, but keep as ownerless those that others name.
 * Ownerless rows that are no longer needed go too. Inside a write. */
bool release_rows(struct archive *archive, int64_t first, int64_t end, struct error *error);

/* The bytes of blocks that removing this build alone would free. Folding a whole row is taken
 * to save its smallest difference, and folding another nothing. Inside a read or a write. */
bool release_measure(struct archive *archive, const struct build_record *record, int64_t *ret,
                     struct error *error);

/* The bytes of all rows. */
bool release_measure_all(struct archive *archive, int64_t *ret, struct error *error);
