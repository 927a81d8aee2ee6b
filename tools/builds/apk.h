/* Which library a recording had mapped from an APK. */
#pragma once

#include "ingest/inputs/zip_member.h"
#include "tools/builds/finder.h"

/* The member that the clues' range is of, and its id. That is empty unless the APK on this machine
 * is shown to be the mapped one. A finder that searches takes the library in. */
bool apk_find_library(struct finder *finder, const struct module_clues *clues,
                      struct zip_member *ret, struct build_id *ret_id, struct error *error);
