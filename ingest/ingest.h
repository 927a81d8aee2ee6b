/* From an ELF file to a build in an archive. */
#pragma once

#include <pthread.h>

#include "ingest/elf/file.h"
#include "ingest/job.h"
#include "schema/archive/archive.h"
#include "schema/archive/record.h"

/* The archive that builds go into. Threads may share one. A new file is made only when there is
 * something to put in it, and no lock on it is held while a binary is read. */
struct ingest_target {
    char *path;
    struct archive *archive;
    pthread_mutex_t lock;
};

/* Fails at once if the file is there and is no archive that this release can write, or if it is
 * not there and its directory cannot take it. */
bool ingest_target_open(const char *path, struct ingest_target **ret, struct error *error);

/* The main schema of a connection that outlives it. NULL when memory runs out. */
struct ingest_target *ingest_target_borrow(sqlite3 *db);
void ingest_target_close(struct ingest_target *target);

enum ingest_outcome {
    INGEST_ADDED,
    INGEST_IMPROVED,  /* the build was there, and now has more or has been redone */
    INGEST_KNOWN,     /* only its path was recorded */
    INGEST_COMPANION, /* a .dwo, .dwp or dwz file: no build of its own, and nothing was stored */
};

struct ingest_result {
    enum ingest_outcome outcome;
    struct build_record record; /* as it now stands */
    size_t functions, bytes;    /* of what was stored just now */
    bool wants_binary; /* only a debug file has come so far, which cannot tell file offsets */
};

/* Store one build in one transaction. `name` stands for the file in messages, and `paths` are
 * recorded for it. FAULT_AMBIGUOUS means that the archive has a different program under its id,
 * which `force` replaces. */
bool ingest_elf(struct ingest_target *target, const struct elf_file *file, const char *name,
                const strings *paths, const struct ingest_options *options,
                struct ingest_result *ret, struct error *error);

/* Append a file's absolute path, and the one that links lead to if that is another. False when
 * memory runs out. */
bool paths_to_record(const char *path, strings *ret);

/* ingest_elf() for a file on disk, under those paths.
 * FAULT_FORMAT means that it is no ELF file, or a core dump. */
bool ingest_file(struct ingest_target *target, const char *path,
                 const struct ingest_options *options, struct ingest_result *ret,
                 struct error *error);
