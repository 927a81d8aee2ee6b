/* Whether a layer is of the program that an archive has under its id. docs/format.md gives the
 * rules. */
#pragma once

#include "ingest/combine/arrival.h"

enum kinship {
    KIN_SAME,      /* as far as the evidence goes */
    KIN_EDITED,    /* the id is a hash of the loaded bytes, and the names or lines are others */
    KIN_DIFFERENT, /* another program */
};

struct judgement {
    enum kinship kinship;
    char difference[160]; /* what shows it, unless they are the same */
    bool wants_dwarf;     /* only the arrival's blocks, which it lacks, can tell what it adds */
};

/* Inside a read or a write. A stored layer that is damaged is no evidence. */
bool kinship_judge(struct archive *archive, const struct build_record *stored,
                   const struct arrival *arrival, struct judgement *ret, struct error *error);

/* Whether the build's id is a hash of its loaded bytes, going by one of its layers. */
bool id_is_hashed(const struct build_record *identity, const struct directory *directory);

/* Whether two layers of such a build are known to come from the very same files. */
bool are_of_same_files(const struct directory *a, const struct directory *b);
