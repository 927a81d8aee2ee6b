/* Evidence lasts only as long as the file that gave it, and stays on its machine. So what it has
 * shown is noted among the build's paths: "[seen in KEY] PATH". The key is a kernel's id for the
 * vDSO and the modules of that kernel, and else stands for one mapping in one recording. */
#pragma once

#include "tools/builds/finder.h"

enum { NOTE_SIZE = PATH_MAX + BUILD_ID_HEX_SIZE + 32 };

/* False if the clues tell this recording from no other. */
bool note_of_mapping(const struct module_clues *clues, char ret[NOTE_SIZE]);

/* `part` is "[vdso]", or a module's name or path. */
void note_of_kernel_part(const struct build_id *kernel, const char *part, char ret[NOTE_SIZE]);

/* The one build that has the note; empty if none or several have it. */
bool note_find(struct finder *finder, const char *note, struct build_id *ret, struct error *error);

/* Add it to a build that the target or the cache has. */
bool note_add(struct finder *finder, const char *note, const struct build_id *id,
              struct error *error);

/* Take the newest builds of the cache's file that fit `text` into use, so that the finder's handle
 * sees them. */
bool recall_cached(struct finder *finder, enum catalog_match match, const char *text,
                   build_ids *ret, struct error *error);
