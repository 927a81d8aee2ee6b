/* Fetching an archive from a web server, with libcurl, which is loaded only for this. */
#pragma once

#include "schema/archive/connection.h"
#include "schema/base/build_id.h"

bool is_url(const char *source);

/* As against that of a server, which has an archive for each build. */
bool is_url_of_archive(const char *url);

/* A server is asked for ID.db; else `id` may be NULL. *ret is in memory, and messages call it by
 * its URL without any password. Close it even after a failure. */
bool download_archive(const char *url, const struct build_id *id, struct archive **ret,
                      struct error *error);
