/* What is known of a build's file as a whole: enough to write its headers again. */
#pragma once

#include "schema/archive/record.h"
#include "schema/base/arena.h"
#include "schema/base/error.h"
#include "schema/blocks/directory.h"

struct engine;

struct build_outline {
    struct build_record record;
    uint64_t signature; /* equal ones give equal answers */
    const char *archive;
    const char *path, *soname; /* NULL if none is recorded */
    uint64_t notes;            /* a hash of its paths and labels */
    struct fingerprint fingerprint;
    struct elf_header header;
    VEC(struct section) sections;
    segment_list segments;
    bool has_true_offsets; /* the segments are the binary's, not only a debug file's */
    VEC(uint64_t)
    block_starts; /* of the richest layer's code; about as much lies between any two */
    struct arena texts;
};

/* FAULT_NOT_FOUND for an unknown build. Clear it even after a failure. */
bool outline_read(struct engine *engine, const struct build_id *id, struct build_outline *ret,
                  struct error *error);

/* Whether its id is one that its binary holds, rather than one that ingest made. */
bool outline_has_gnu_id(const struct build_outline *outline);

void outline_clear(struct build_outline *outline);
