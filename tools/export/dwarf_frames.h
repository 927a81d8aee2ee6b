/* The unwind rules as .debug_frame. */
#pragma once

#include "tools/export/target.h"

bool put_frames(struct engine *engine, const struct build_key *key, const struct target *target,
                struct buffer *out, struct error *error);
