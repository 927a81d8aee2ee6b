/* Which builds there are, in all of a connection's archives, and which one a name means. */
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
    int64_t own_bytes; /* what removing it would free, if the inventory measures that */
    strings paths, labels;
    size_t archive;  /* index into the inventory's archives */
    bool is_damaged; /* then only its id and archive are sure to be there */
};

struct inventory {
    VEC(struct inventory_entry) entries; /* sorted by id; the copy that would answer */
    strings archives;
    strings *damage;    /* if set, a damaged build is no failure: its message goes here */
    bool lists_damaged; /* or it is an entry */
    bool measures;      /* which reads the rows of every build */
};

/* Replace the contents of `inventory`, which starts zeroed. */
bool inventory_take(struct engine *engine, struct inventory *inventory, struct error *error);
void inventory_clear(struct inventory *inventory);

/* The stored id that `id` stands for, padded or as an alias; empty if there is none. */
bool inventory_find_id(struct engine *engine, const struct build_id *id, struct build_id *ret,
                       struct error *error);

/* The one build that `name` fits: as an id, a recorded path, a recorded file name or a prefix of
 * an id. With `path_only`, as a recorded path alone. FAULT_AMBIGUOUS lists the candidates. */
bool inventory_resolve(struct engine *engine, const char *name, bool path_only,
                       struct build_id *ret, struct error *error);

/* Yields false. */
bool fail_unknown_build(const struct build_id *id, struct error *error);
