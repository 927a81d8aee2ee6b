/* Which builds there are, in all of a connection's archives. */
#pragma once

#include "schema/archive/record.h"
#include "schema/base/error.h"
#include "schema/base/vec.h"

struct engine;

struct inventory_entry {
    char *hex_id;
    char *go_id; /* NULL if it has none */
    char arch[ARCH_MAX_SIZE];
    int64_t added;
    struct layer_record total;
    int64_t own_bytes;   /* what removing it would free, if the inventory measures that */
    int64_t first_block; /* of its last layer, which orders builds of one second */
    strings paths;
    strings labels;  /* of all copies, sorted */
    size_t archive;  /* index into the inventory's archives */
    bool is_damaged; /* then only its id and archive are sure to be there */
};

struct inventory {
    VEC(struct inventory_entry) entries; /* sorted by id; the copy that would answer */
    strings archives;
    strings *damage;       /* if set, a damaged build is no failure: its message goes here */
    bool lists_damaged;    /* or it is an entry */
    bool measures;         /* which reads the rows of every build */
    const strings *labels; /* if set, only the builds with one of these are wanted */
};

/* Replace the contents of `inventory`, which starts zeroed. */
bool inventory_take(struct engine *engine, struct inventory *inventory, struct error *error);
void inventory_clear(struct inventory *inventory);

/* Read one build again, as after storing it. */
bool inventory_update(struct engine *engine, struct inventory *inventory, const struct build_id *id,
                      struct error *error);
