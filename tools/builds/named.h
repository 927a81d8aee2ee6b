/* Builds that the user names. */
#pragma once

#include "tools/builds/finder.h"

/* A BUILD of the command line. Where builds are taken from this machine, it may also be a binary,
 * or an id that no archive has yet. */
bool finder_resolve(struct finder *finder, const char *name, struct build_id *ret,
                    struct error *error);

/* Take the user's word that the modules with this path, or with these last components, are BUILD.
 */
bool finder_name_module(struct finder *finder, struct bytes path, const char *build,
                        struct error *error);
