/* The paths and ids of all archives, kept in memory so that each further name costs no search of
 * every file or row. A file is read again only when it has changed. */
#pragma once

#include "schema/archive/catalog.h"
#include "schema/base/intern.h"

struct archive_set;
struct name_list;

/* A zeroed one is empty. */
struct name_table {
    struct intern archives;
    VEC(struct name_list *) lists; /* by the number of the archive, less 1 */
    uint64_t visits;               /* a list counts if the last has met it */
    uint64_t generation;           /* the engine's, when it was last brought up to date */
};

bool name_table_update(struct name_table *table, struct archive_set *set, struct error *error);

/* archive_set_visit(), but in a large directory the files that are known to lack the build are not
 * opened again. */
bool name_table_visit(struct name_table *table, struct archive_set *set, const struct build_id *id,
                      archive_visitor *visitor, void *context, struct error *error);

enum name_kind {
    NAME_PATH,
    NAME_FILE,      /* any number of whole trailing components */
    NAME_ID_PREFIX, /* lowercase hex */
};

/* Append the builds that `text` fits, some perhaps twice. False when memory runs out. */
bool name_table_match(const struct name_table *table, enum name_kind kind, const char *text,
                      build_ids *ret);

void name_table_clear(struct name_table *table);
