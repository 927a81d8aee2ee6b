/* A sample's labels, with its thread among them, as one of the profile's sets. */
#pragma once

#include "tools/report/profile_loader.h"

/* What is unknown is -1 or NULL. The texts are kept. */
struct task_names {
    int64_t pid, tid;
    const char *thread, *process;
};

/* The query for a sample's labels; NULL if the database has none. */
bool labels_prepare(struct loader *loader, sqlite3_stmt **ret, struct error *error);

/* Gives the set's number, or 0 if it is empty. */
bool labels_find(struct loader *loader, sqlite3_stmt *query, int64_t sample,
                 const struct task_names *names, uint32_t *ret, struct error *error);
