/* The files that a command writes never expose or destroy the ones that it reads. One thread calls
 * these at a time, except note_input(). */
#pragma once

#include <stdio.h>
#include <sys/stat.h>

#include "schema/base/error.h"

/* From now on, no new file can be read by anyone who cannot read this one. */
void note_input(const struct stat *status);

/* The same for a path: "-" is standard input, and a directory stands for the files in it. One that
 * is not there is passed over. */
void note_input_path(const char *path);

/* Say that a database is about to be written. If it is new, inputs that come later restrict it too.
 */
void note_database(const char *path);

/* A file that takes the place of an earlier one only once it is whole. */
struct replacement {
    FILE *stream;
    const char *path;
    char *target, *temporary; /* NULL for a device or pipe, which is written directly */
    bool is_export; /* the caller has checked what it replaces, and it need not outlast a power cut
                     */
};

/* Why a report must not be written there, or NULL: it is an input, or holds what no report does. */
const char *why_not_replace(const char *path);

bool replacement_open(const char *path, struct replacement *ret, struct error *error);

/* Put it in place if `ok`, else delete it. True if it is in place. */
bool replacement_close(struct replacement *replacement, bool ok, struct error *error);
