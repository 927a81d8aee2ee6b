/* Which build a module is, for import, report, stack and filter. docs/builds.md says what counts as
 * evidence. */
#pragma once

#include "tools/builds/finder.h"

enum verdict { VERDICT_SILENT, VERDICT_AGREES, VERDICT_DISAGREES };

/* Holds a module's frames against a build of `source`, which may have its whole path or only its
 * name. Builds that give the same *ret_answer, other than 0, need not be told apart. */
struct frame_judge {
    bool (*judge)(void *context, struct finder *source, const struct build_id *id,
                  bool has_its_path, enum verdict *ret, uint64_t *ret_answer, struct error *error);
    void *context;
    bool has_names;  /* else it can only repeat what earlier frames have shown */
    bool is_of_log;  /* whose paths are often relative, or only file names */
    int64_t written; /* the frames, at the latest, in nanoseconds since 1970; 0 if unknown */
};

/* `judge` may be NULL. Without evidence the choice is empty, which is no failure. */
bool finder_choose(struct finder *finder, const struct module_clues *clues,
                   const struct frame_judge *judge, struct build_choice *ret, struct error *error);

/* The same for a module that has no frames: only its id and the user's word are considered, and
 * nothing is read for it. */
bool finder_choose_idle(struct finder *finder, const struct module_clues *clues,
                        struct build_choice *ret, struct error *error);
