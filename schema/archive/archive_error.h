/* SQLite's failures, in words that name the archive and the true cause. */
#pragma once

#include "schema/archive/connection.h"

/* Set `error` from a SQLite result code and the connection's message. */
void archive_error(const struct archive *archive, int code, struct error *error);
