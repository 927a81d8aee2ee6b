/* Decide which piece answers for each address, and let symbols fill what debug info leaves. */
#pragma once

#include "ingest/model/model.h"

struct code_map {
    VEC(struct piece) pieces;
    spans spans; /* owners are indexes of pieces */
};

/* Also gives each symbol its function. False when memory runs out. */
bool resolve_overlaps(struct model *model, struct code_map *ret);
void code_map_clear(struct code_map *code_map);
