/* A profile by its modules. */
#pragma once

#include "tools/report/profile_loader.h"

/* Keep only the samples that ended in the modules of the filter. Fails if one is not there. */
bool keep_modules(struct loader *loader, struct error *error);

/* Make each module one function, and a run of frames in it one frame. False when memory runs out.
 */
bool fold_into_modules(struct loader *loader);
