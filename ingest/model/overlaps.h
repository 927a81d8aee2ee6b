/* Decide which piece answers for each address, and let symbols fill what debug info leaves. */
#pragma once

#include "ingest/model/model.h"

struct settled {
    VEC(struct piece) pieces;
    spans map; /* owners are indexes of pieces */
};

/* Also gives each symbol its function. False when memory runs out. */
bool model_settle(struct model *model, struct settled *ret);
void settled_clear(struct settled *settled);
